//! Nested containers of tensors and plain values.

use std::{ops::Index, sync::Arc};

use crate::python::read_number;
use crate::{Complex, Error, Object, PyObject, Request, Result, Tensor};

/// A batch, a state dict, or the arguments of a Python call. [`tree!`](crate::tree!) builds one.
///
/// `tree["name"]` and `tree[0]` panic if there is no such item, and `TryFrom` reads a leaf.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Tree {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    /// An integer in decimal, for those beyond `i64`.
    BigInt(String),
    Float(f64),
    Complex(Complex<f64>),
    Str(String),
    Bytes(Vec<u8>),
    Tensor(Tensor),
    /// A framework's object. Wherever a tensor is wanted, one that is a tensor is imported.
    Object(Arc<Object>),
    List(Vec<Tree>),
    Tuple(Vec<Tree>),
    /// Keys and values, in order.
    Dict(Vec<(Tree, Tree)>),
}

/// A [`Tree`], written as in Python. Brackets make a list and braces a dict; anything else but
/// `None` is converted with `into()`. A key that is not a literal or a name goes in parentheses.
///
/// ```
/// # let x = tensorspan::Tensor::from_vec(vec![1u8], &[1])?;
/// let batch = tensorspan::tree!({"images": [&x, &x], "step": 7, "mask": None});
/// assert_eq!(i64::try_from(&batch["step"])?, 7);
/// # Ok::<(), tensorspan::Error>(())
/// ```
#[macro_export]
macro_rules! tree {
    (@list [$($done:expr),*]) => { $crate::Tree::List(::std::vec![$($done),*]) };
    (@list [$($done:expr),*] $item:tt $(, $($rest:tt)*)?) => {
        $crate::tree!(@list [$($done,)* $crate::tree!($item)] $($($rest)*)?)
    };
    (@list [$($done:expr),*] $item:expr $(, $($rest:tt)*)?) => {
        $crate::tree!(@list [$($done,)* $crate::Tree::from($item)] $($($rest)*)?)
    };
    (@dict [$($done:expr),*]) => { $crate::Tree::Dict(::std::vec![$($done),*]) };
    (@dict [$($done:expr),*] $key:tt : $value:tt $(, $($rest:tt)*)?) => {
        $crate::tree!(@dict [$($done,)* ($crate::tree!($key), $crate::tree!($value))] $($($rest)*)?)
    };
    (@dict [$($done:expr),*] $key:tt : $value:expr $(, $($rest:tt)*)?) => {
        $crate::tree!(@dict [$($done,)* ($crate::tree!($key), $crate::Tree::from($value))] $($($rest)*)?)
    };
    (None) => { $crate::Tree::None };
    ([$($items:tt)*]) => { $crate::tree!(@list [] $($items)*) };
    ({$($items:tt)*}) => { $crate::tree!(@dict [] $($items)*) };
    ($value:expr) => { $crate::Tree::from($value) };
}

impl Tree {
    /// A dict's value for a string key.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Dict(pairs) = self else { return None };
        let is_key = |name: &Self| matches!(name, Self::Str(name) if name == key);
        pairs
            .iter()
            .find(|(name, _)| is_key(name))
            .map(|(_, value)| value)
    }

    /// A list's or tuple's items.
    pub fn as_slice(&self) -> Option<&[Self]> {
        match self {
            Self::List(items) | Self::Tuple(items) => Some(items),
            _ => None,
        }
    }

    /// The bytes, if that is what it is.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The tensor that it is, or an import of the object that it is.
    pub fn to_tensor(&self) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor.clone()),
            Self::Object(object) => object.to_tensor(&Request::new()),
            _ => Err(self.mismatch("a tensor")),
        }
    }

    /// What it is, in a few words.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::List(items) => format!("a list of {}", items.len()),
            Self::Tuple(items) => format!("a tuple of {}", items.len()),
            Self::Dict(pairs) => format!("a dict of {}", pairs.len()),
            Self::Bytes(bytes) => format!("{} bytes", bytes.len()),
            Self::Tensor(_) => "a tensor".into(),
            Self::Object(object) => format!("an object of the kind {}", object.bridge.kind()),
            leaf => format!("{leaf:?}"),
        }
    }

    fn mismatch(&self, expected: &str) -> Error {
        Error::invalid(format!("expected {expected}, but got {}", self.describe()))
    }
}

impl Index<&str> for Tree {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        self.get(key)
            .unwrap_or_else(|| panic!("{} has no key {key:?}", self.describe()))
    }
}

impl Index<usize> for Tree {
    type Output = Self;

    fn index(&self, index: usize) -> &Self {
        let item = self.as_slice().and_then(|items| items.get(index));
        item.unwrap_or_else(|| panic!("{} has no item {index}", self.describe()))
    }
}

macro_rules! tree_from {
    ($($($rust:ty),* => |$value:ident| $tree:expr;)*) => {$($(
        impl From<$rust> for Tree {
            #[allow(clippy::useless_conversion)] // one expression serves several types
            fn from($value: $rust) -> Self {
                $tree
            }
        }
    )*)*};
}

tree_from! {
    bool => |value| Self::Bool(value);
    i8, i16, i32, i64, u16, u32 => |value| Self::Int(value.into());
    isize, u64, usize, i128, u128 => |value| {
        i64::try_from(value).map_or_else(|_| Self::BigInt(value.to_string()), Self::Int)
    };
    f32, f64 => |value| Self::Float(value.into());
    Complex<f64> => |value| Self::Complex(value);
    &str, String, &String => |value| Self::Str(value.into());
    &[u8], Vec<u8> => |value| Self::Bytes(value.into());
    Tensor => |value| Self::Tensor(value);
    &Tensor => |value| Self::Tensor(value.clone());
    Object => |value| Self::Object(value.into());
    PyObject => |value| Self::Object(value.0);
    &PyObject => |value| Self::Object(value.0.clone());
    &Tree => |value| value.clone();
}

impl<const N: usize> From<&[u8; N]> for Tree {
    fn from(bytes: &[u8; N]) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl<T: Into<Tree>> From<Option<T>> for Tree {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}

impl<T: Into<Tree>> From<Vec<T>> for Tree {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Tree>, const N: usize> From<[T; N]> for Tree {
    fn from(items: [T; N]) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Tree>> FromIterator<T> for Tree {
    /// A list.
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl Tree {
    /// A dict of any map or sequence of pairs.
    pub fn dict(pairs: impl IntoIterator<Item = (impl Into<Self>, impl Into<Self>)>) -> Self {
        Self::Dict(
            pairs
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }
}

macro_rules! tuple_from {
    ($(($($type:ident $at:tt),*))*) => {$(
        impl<$($type: Into<Tree>),*> From<($($type,)*)> for Tree {
            fn from(items: ($($type,)*)) -> Self {
                Self::Tuple(vec![$(items.$at.into()),*])
            }
        }
    )*};
}

tuple_from!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

macro_rules! from_tree {
    ($($rust:ty, $expected:literal: $($pattern:pat => $value:expr),*;)*) => {$(
        impl TryFrom<&Tree> for $rust {
            type Error = Error;

            fn try_from(tree: &Tree) -> Result<Self> {
                match tree {
                    $($pattern => Ok($value),)*
                    _ => Err(tree.mismatch($expected)),
                }
            }
        }
    )*};
}

from_tree! {
    bool, "a bool": Tree::Bool(value) => *value;
    i64, "an i64": Tree::Int(value) => *value,
        Tree::Object(object) => read_number(object, "read_int")?;
    f64, "a number": Tree::Float(value) => *value, Tree::Int(value) => *value as f64,
        Tree::Object(object) => read_number(object, "read_float")?;
    String, "a string": Tree::Str(value) => value.clone();
}

impl TryFrom<&Tree> for Tensor {
    type Error = Error;

    fn try_from(tree: &Tree) -> Result<Self> {
        tree.to_tensor()
    }
}

impl<'a, T: TryFrom<&'a Tree, Error = Error>> TryFrom<&'a Tree> for Vec<T> {
    type Error = Error;

    fn try_from(tree: &'a Tree) -> Result<Self> {
        let items = tree.as_slice().ok_or_else(|| tree.mismatch("a list"))?;
        items.iter().map(T::try_from).collect()
    }
}
