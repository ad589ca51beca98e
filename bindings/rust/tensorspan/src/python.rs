//! Python, started inside the program and called with Rust's values.

use std::{fmt, ops::Deref, sync::Arc};

use crate::nodes::check_depth;
use crate::{args, sys, Arg, Bridge, Complex, Error, FromValue, Object, Result, Tensor, Tree};

/// The process's Python interpreter. Any thread may use it, and each call takes the GIL.
#[derive(Clone, Copy, Debug)]
pub struct Python(Bridge);

/// A counted reference to any Python value. [`py!`](crate::py!) calls it.
#[derive(Clone)]
pub struct PyObject(pub(crate) Arc<Object>);

/// A Python call, written as in Python. It gives a `Result<PyObject>`.
///
/// The first name is a [`PyObject`] in scope. Arguments and keywords are read as by
/// [`tree!`](crate::tree!), and a tensor becomes one of the framework that is being called.
///
/// ```
/// use tensorspan::{py, Python, Tensor};
///
/// let numpy = Python::start()?.import("numpy")?;
/// let x = Tensor::from_vec(vec![1i64, 2, 3], &[1, 3])?;
/// let sums: Tensor = py!(numpy.cumsum(&x, axis = 1))?.extract()?;
/// assert_eq!(sums.to_vec::<i64>()?, [1, 3, 6]);
/// # Ok::<(), tensorspan::Error>(())
/// ```
#[macro_export]
macro_rules! py {
    (@$call:tt [$($done:expr),*] [$($named:expr),*]) => {
        $crate::py!(@end $call [$($done),*] [$($named),*])
    };
    (@end ($callable:expr) $done:tt $named:tt) => { $callable.call($done, $named) };
    (@end ($owner:expr, $path:expr) $done:tt $named:tt) => {
        $owner.call_method(&$path[1..], $done, $named)
    };
    (@$call:tt $done:tt [$($named:expr),*] $name:ident = $value:tt $(, $($rest:tt)*)?) => {
        $crate::py!(@$call $done [$($named,)* (stringify!($name), $crate::tree!($value))] $($($rest)*)?)
    };
    (@$call:tt $done:tt [$($named:expr),*] $name:ident = $value:expr $(, $($rest:tt)*)?) => {
        $crate::py!(@$call $done [$($named,)* (stringify!($name), $crate::Tree::from($value))] $($($rest)*)?)
    };
    (@$call:tt [$($done:expr),*] [] $value:tt $(, $($rest:tt)*)?) => {
        $crate::py!(@$call [$($done,)* $crate::tree!($value)] [] $($($rest)*)?)
    };
    (@$call:tt [$($done:expr),*] [] $value:expr $(, $($rest:tt)*)?) => {
        $crate::py!(@$call [$($done,)* $crate::Tree::from($value)] [] $($($rest)*)?)
    };
    ($callable:ident ($($arguments:tt)*)) => { $crate::py!(@($callable) [] [] $($arguments)*) };
    ($owner:ident $(.$name:ident)+ ($($arguments:tt)*)) => {
        $crate::py!(@($owner, concat!($(".", stringify!($name)),+)) [] [] $($arguments)*)
    };
}

fn as_arguments(objects: &[PyObject]) -> Vec<Arg<'_>> {
    objects.iter().map(Arg::from).collect()
}

/// A number of a framework's own type, such as the scalar that `numpy.mean` gives.
pub(crate) fn read_number<T: FromValue>(object: &Object, function: &str) -> Result<T> {
    Python::running()?.read(function, args![object])
}

impl Python {
    /// Starts the interpreter that `TENSORSPAN_PYTHON` names, or else `python3`. If one is running
    /// in the process already, it attaches to that.
    pub fn start() -> Result<Self> {
        Self::start_at("")
    }

    /// The same with the interpreter of an environment, such as `.venv/bin/python`.
    pub fn start_at(interpreter: &str) -> Result<Self> {
        Bridge::open("libpython")?.call("start", args![interpreter])?;
        Self::running()
    }

    pub(crate) fn running() -> Result<Self> {
        Bridge::open("python").map(Self)
    }

    /// Imports a module, such as `torch.nn`.
    pub fn import(self, name: &str) -> Result<PyObject> {
        self.make("import_module", args![name])
    }

    fn read<T: FromValue>(self, function: &str, arguments: &[Arg<'_>]) -> Result<T> {
        self.0.call(function, arguments)?.one()
    }

    fn make(self, function: &str, arguments: &[Arg<'_>]) -> Result<PyObject> {
        Ok(PyObject(Arc::new(self.read(function, arguments)?)))
    }

    /// A value as a Python object. Tensors go to the framework of `user`.
    fn encode(self, value: &Tree, user: &PyObject, depth: usize) -> Result<PyObject> {
        let builtin =
            |name, arguments: Vec<Tree>| self.import("builtins")?.call_method(name, arguments, []);
        let each = |items: &mut dyn Iterator<Item = &Tree>| -> Result<Vec<_>> {
            check_depth(depth)?;
            items
                .map(|item| self.encode(item, user, depth + 1))
                .collect()
        };
        match value {
            Tree::None => self.make("make_none", args![]),
            Tree::Bool(value) => self.make("make_bool", args![*value]),
            Tree::Int(value) => self.make("make_int", args![*value]),
            Tree::BigInt(digits) => builtin("int", vec![digits.into()]),
            Tree::Float(value) => self.make("make_float", args![*value]),
            Tree::Complex(value) => builtin("complex", vec![value.re.into(), value.im.into()]),
            Tree::Str(text) => self.make("make_text", args![text.as_bytes()]),
            Tree::Bytes(bytes) => self.make("make_bytes", args![&bytes[..]]),
            Tree::Tensor(tensor) => self.make("make_argument", args![user, tensor]),
            Tree::Object(object) => Ok(PyObject(object.clone())),
            Tree::List(items) | Tree::Tuple(items) => {
                let maker = if matches!(value, Tree::List(_)) {
                    "make_list"
                } else {
                    "make_tuple"
                };
                self.make(maker, args![&as_arguments(&each(&mut items.iter())?)[..]])
            }
            Tree::Dict(pairs) => {
                let keys = each(&mut pairs.iter().map(|(key, _)| key))?;
                let values = each(&mut pairs.iter().map(|(_, value)| value))?;
                self.make(
                    "make_dict",
                    args![&as_arguments(&keys)[..], &as_arguments(&values)[..]],
                )
            }
        }
    }

    fn decode(self, object: &PyObject, depth: usize) -> Result<Tree> {
        let decode = |item: &PyObject| self.decode(item, depth + 1);
        let items = || check_depth(depth).and_then(|()| object.items());
        let part = |name| self.read("read_float", args![&object.attr(name)?]);
        Ok(match self.read::<i64>("read_kind", args![object])? as i32 {
            sys::TSPAN_NODE_NONE => Tree::None,
            sys::TSPAN_NODE_BOOL => Tree::Bool(object.is_true()?),
            sys::TSPAN_NODE_INT => Tree::Int(self.read("read_int", args![object])?),
            sys::TSPAN_NODE_BIG_INT => Tree::BigInt(object.str()?),
            sys::TSPAN_NODE_FLOAT => Tree::Float(self.read("read_float", args![object])?),
            sys::TSPAN_NODE_COMPLEX => Tree::Complex(Complex {
                re: part("real")?,
                im: part("imag")?,
            }),
            sys::TSPAN_NODE_STRING => Tree::Str(object.str()?),
            sys::TSPAN_NODE_BYTES => {
                Tree::Bytes(self.read::<Tensor>("read_bytes", args![object])?.to_vec()?)
            }
            sys::TSPAN_NODE_LIST => Tree::List(items()?.iter().map(decode).collect::<Result<_>>()?),
            sys::TSPAN_NODE_TUPLE => {
                Tree::Tuple(items()?.iter().map(decode).collect::<Result<_>>()?)
            }
            sys::TSPAN_NODE_DICT => {
                let pair = |key| Ok((decode(key)?, decode(&object.item(key)?)?));
                let keys = items()?;
                Tree::Dict(keys.iter().map(pair).collect::<Result<_>>()?)
            }
            _ => object.into(),
        })
    }
}

impl PyObject {
    /// An attribute. The name may have dots.
    pub fn attr(&self, name: &str) -> Result<Self> {
        Python::running()?.make("get_attribute", args![self, name])
    }

    /// Sets an attribute.
    pub fn set_attr(&self, name: &str, value: impl Into<Tree>) -> Result<()> {
        let python = Python::running()?;
        let value = python.encode(&value.into(), self, 0)?;
        python
            .0
            .call("set_attribute", args![self, name, &value])
            .map(drop)
    }

    /// `self[key]`.
    pub fn item(&self, key: impl Into<Tree>) -> Result<Self> {
        let python = Python::running()?;
        python.make(
            "get_item",
            args![self, &python.encode(&key.into(), self, 0)?],
        )
    }

    /// `self[key] = value`.
    pub fn set_item(&self, key: impl Into<Tree>, value: impl Into<Tree>) -> Result<()> {
        let python = Python::running()?;
        let (key, value) = (
            python.encode(&key.into(), self, 0)?,
            python.encode(&value.into(), self, 0)?,
        );
        python
            .0
            .call("set_item", args![self, &key, &value])
            .map(drop)
    }

    /// What iterating over it gives.
    pub fn items(&self) -> Result<Vec<Self>> {
        let python = Python::running()?;
        let list = python.make("list_items", args![self])?;
        (0..python.read::<i64>("get_length", args![&list])?)
            .map(|at| list.item(at))
            .collect()
    }

    /// Calls it. A tensor among the arguments is shared with the framework to which it belongs, or
    /// else with NumPy.
    pub fn call<'a>(
        &self,
        arguments: impl IntoIterator<Item = Tree>,
        keywords: impl IntoIterator<Item = (&'a str, Tree)>,
    ) -> Result<Self> {
        let python = Python::running()?;
        let encode = |value: Tree| python.encode(&value, self, 0);
        let arguments: Vec<_> = arguments.into_iter().map(encode).collect::<Result<_>>()?;
        let (mut names, mut values) = (Vec::new(), Vec::new());
        for (name, value) in keywords {
            names.push(Arg::Str(name.trim_start_matches("r#")));
            values.push(encode(value)?);
        }
        let (arguments, values) = (as_arguments(&arguments), as_arguments(&values));
        python.make(
            "call_with_keywords",
            args![self, &arguments[..], &names[..], &values[..]],
        )
    }

    /// Calls an attribute. The name may have dots.
    pub fn call_method<'a>(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item = Tree>,
        keywords: impl IntoIterator<Item = (&'a str, Tree)>,
    ) -> Result<Self> {
        self.attr(&name.replace("r#", ""))?
            .call(arguments, keywords)
    }

    /// `bool(self)`.
    pub fn is_true(&self) -> Result<bool> {
        Ok(Python::running()?.read::<i64>("read_bool", args![self])? != 0)
    }

    /// `str(self)`.
    pub fn str(&self) -> Result<String> {
        let text: Tensor = Python::running()?.read("read_string", args![self])?;
        Ok(String::from_utf8_lossy(&text.to_vec()?).into())
    }

    /// Its value, with containers converted too. Anything else, a tensor included, stays a
    /// [`Tree::Object`].
    pub fn to_tree(&self) -> Result<Tree> {
        Python::running()?.decode(self, 0)
    }

    /// Its value as a `bool`, `i64`, `f64`, `String` or [`Tensor`], or as a `Vec` of one of those.
    pub fn extract<T: for<'a> TryFrom<&'a Tree, Error = Error>>(&self) -> Result<T> {
        T::try_from(&self.to_tree()?)
    }
}

impl From<Object> for PyObject {
    /// For what [`Bridge::export`] gives. Every use of an object of another kind is `Invalid`.
    fn from(object: Object) -> Self {
        Self(Arc::new(object))
    }
}

impl<'a> From<&'a PyObject> for Arg<'a> {
    fn from(object: &'a PyObject) -> Self {
        Self::Object(object)
    }
}

impl Deref for PyObject {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

impl fmt::Debug for PyObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "PyObject({})",
            self.str().unwrap_or_else(|error| error.to_string())
        )
    }
}

impl fmt::Display for PyObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.str().unwrap_or_else(|error| error.to_string()))
    }
}
