//! A tree in the C library's form: an array of nodes in pre-order.

use std::ffi::CStr;
use std::{collections::HashMap, fmt::Write, marker::PhantomData, ptr, slice, sync::Arc};

use crate::error::c_slice;
use crate::{sys, Complex, Error, ErrorKind, Object, Request, Result, Tensor, Tree};

/// Refuses a container at `depth` if it is too deep, before any recursion can exhaust the stack.
pub(crate) fn check_depth(depth: usize) -> Result<()> {
    match depth < sys::TSPAN_MAX_DEPTH {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "containers are nested more than {} deep, or hold themselves",
            sys::TSPAN_MAX_DEPTH
        ))),
    }
}

/// The nodes of a tree, whose strings they point to, and its tensors.
pub(crate) struct Flat<'a> {
    pub nodes: Vec<sys::tspan_node>,
    pub tensors: Vec<Tensor>,
    /// The index in `nodes` of each tensor.
    positions: Vec<usize>,
    /// That of the first object that is no tensor. Such objects are given as `None`.
    pub first_opaque: Option<usize>,
    /// Each object is imported once, so that one that is listed twice stays one tensor.
    imports: HashMap<*const Object, Option<Tensor>>,
    import: Request,
    tree: PhantomData<&'a Tree>,
}

fn node(kind: i32, integer: i64) -> sys::tspan_node {
    sys::tspan_node {
        kind,
        integer,
        ..Default::default()
    }
}

fn text_node(kind: i32, bytes: &[u8]) -> sys::tspan_node {
    sys::tspan_node {
        data: bytes.as_ptr().cast(),
        ..node(kind, bytes.len() as i64)
    }
}

fn real_node(kind: i32, real: f64, imaginary: f64) -> sys::tspan_node {
    sys::tspan_node {
        real,
        imaginary,
        ..node(kind, 0)
    }
}

impl<'a> Flat<'a> {
    /// Objects are imported as `request` allows, but are not yet made to meet it.
    pub fn new(tree: &'a Tree, request: &Request) -> Result<Self> {
        let mut flat = Self {
            nodes: Vec::new(),
            tensors: Vec::new(),
            positions: Vec::new(),
            first_opaque: None,
            imports: HashMap::new(),
            import: request.for_import(),
            tree: PhantomData,
        };
        match flat.add(tree, 0) {
            Ok(()) => Ok(flat),
            Err(error) => Err(flat.blame_node(flat.nodes.len(), error)),
        }
    }

    fn add(&mut self, tree: &'a Tree, depth: usize) -> Result<()> {
        let leaf = match tree {
            Tree::None => node(sys::TSPAN_NODE_NONE, 0),
            Tree::Bool(value) => node(sys::TSPAN_NODE_BOOL, (*value).into()),
            Tree::Int(value) => node(sys::TSPAN_NODE_INT, *value),
            Tree::BigInt(digits) => text_node(sys::TSPAN_NODE_BIG_INT, digits.as_bytes()),
            Tree::Float(value) => real_node(sys::TSPAN_NODE_FLOAT, *value, 0.0),
            Tree::Complex(value) => real_node(sys::TSPAN_NODE_COMPLEX, value.re, value.im),
            Tree::Str(text) => text_node(sys::TSPAN_NODE_STRING, text.as_bytes()),
            Tree::Bytes(bytes) => text_node(sys::TSPAN_NODE_BYTES, bytes),
            Tree::Tensor(tensor) => self.tensor_node(tensor.clone()),
            Tree::Object(object) => self.object_node(object)?,
            Tree::List(items) | Tree::Tuple(items) => {
                let is_list = matches!(tree, Tree::List(_));
                let kind = if is_list {
                    sys::TSPAN_NODE_LIST
                } else {
                    sys::TSPAN_NODE_TUPLE
                };
                return self.add_container(node(kind, items.len() as i64), items.iter(), depth);
            }
            Tree::Dict(pairs) => {
                let items = pairs.iter().flat_map(|(key, value)| [key, value]);
                return self.add_container(
                    node(sys::TSPAN_NODE_DICT, pairs.len() as i64),
                    items,
                    depth,
                );
            }
        };
        self.nodes.push(leaf);
        Ok(())
    }

    fn add_container(
        &mut self,
        container: sys::tspan_node,
        mut items: impl Iterator<Item = &'a Tree>,
        depth: usize,
    ) -> Result<()> {
        check_depth(depth)?;
        self.nodes.push(container);
        items.try_for_each(|item| self.add(item, depth + 1))
    }

    fn tensor_node(&mut self, tensor: Tensor) -> sys::tspan_node {
        let leaf = sys::tspan_node {
            tensor: tensor.as_raw(),
            ..node(sys::TSPAN_NODE_TENSOR, 0)
        };
        self.positions.push(self.nodes.len());
        self.tensors.push(tensor);
        leaf
    }

    fn object_node(&mut self, object: &Arc<Object>) -> Result<sys::tspan_node> {
        let key = Arc::as_ptr(object);
        if !self.imports.contains_key(&key) {
            let tensor = match object.to_tensor(&self.import) {
                Err(error) if error.kind() == ErrorKind::NotATensor => None,
                imported => Some(imported?),
            };
            self.imports.insert(key, tensor);
        }
        let Some(tensor) = self.imports[&key].clone() else {
            self.first_opaque.get_or_insert(self.nodes.len());
            return Ok(node(sys::TSPAN_NODE_NONE, 0));
        };
        Ok(self.tensor_node(tensor))
    }

    /// Puts the path of a node in front of an error's message.
    pub fn blame_node(&self, position: usize, error: Error) -> Error {
        let mut text = [0u8; 512];
        // SAFETY: there are that many nodes, and `text` has that capacity.
        let status = unsafe {
            let (path, capacity) = (text.as_mut_ptr().cast(), text.len() as i64);
            sys::tspan_tree_path(
                self.nodes.as_ptr(),
                position as i64,
                0,
                path,
                capacity,
                ptr::null_mut(),
            )
        };
        match CStr::from_bytes_until_nul(&text) {
            Ok(path) if status == sys::TSPAN_OK && !path.is_empty() => {
                error.at(&path.to_string_lossy())
            }
            _ => error,
        }
    }

    /// The same for a tensor's index, as a batch call gives it: -1 if none was the cause.
    pub fn blame(&self, index: i64, error: Error) -> Error {
        match usize::try_from(index)
            .ok()
            .and_then(|index| self.positions.get(index))
        {
            Some(&position) => self.blame_node(position, error),
            None => error,
        }
    }

    /// The tensors as C takes them. A `Tensor` is a pointer.
    pub fn as_raw(&self) -> (*const *mut sys::tspan_tensor, i64) {
        (self.tensors.as_ptr().cast(), self.tensors.len() as i64)
    }

    /// The tree that was flattened, with one of `leaves` in place of each tensor.
    pub fn rebuild(&self, tree: &Tree, leaves: &mut impl Iterator<Item = Tree>) -> Tree {
        let mut rebuild = |item| self.rebuild(item, leaves);
        match tree {
            Tree::List(items) => Tree::List(items.iter().map(rebuild).collect()),
            Tree::Tuple(items) => Tree::Tuple(items.iter().map(rebuild).collect()),
            Tree::Dict(pairs) => Tree::Dict(
                pairs
                    .iter()
                    .map(|(key, value)| (rebuild(key), rebuild(value)))
                    .collect(),
            ),
            leaf if self.is_tensor(leaf) => leaves.next().expect("there is one for each tensor"),
            leaf => leaf.clone(),
        }
    }

    fn is_tensor(&self, leaf: &Tree) -> bool {
        match leaf {
            Tree::Object(object) => self.imports[&Arc::as_ptr(object)].is_some(),
            _ => matches!(leaf, Tree::Tensor(_)),
        }
    }

    /// The name of each tensor in the tree that was flattened: its keys, joined with ".".
    pub fn names(&self, tree: &Tree) -> Result<Vec<String>> {
        let mut names = Vec::with_capacity(self.tensors.len());
        self.add_names(tree, &mut String::new(), &mut names);
        match names.len() == self.tensors.len() {
            true => Ok(names),
            false => Err(Error::invalid("a dict's key cannot be a tensor")),
        }
    }

    /// `prefix` has a "." after each key so far.
    fn add_names(&self, tree: &Tree, prefix: &mut String, names: &mut Vec<String>) {
        let length = prefix.len();
        let mut descend = |key: &dyn std::fmt::Display, item| {
            let _ = write!(prefix, "{key}.");
            self.add_names(item, prefix, names);
            prefix.truncate(length);
        };
        match tree {
            Tree::List(items) | Tree::Tuple(items) => items
                .iter()
                .enumerate()
                .for_each(|(at, item)| descend(&at, item)),
            Tree::Dict(pairs) => pairs.iter().for_each(|(key, value)| match key {
                Tree::Str(key) | Tree::BigInt(key) => descend(key, value),
                Tree::Int(key) => descend(key, value),
                other => descend(&format_args!("{other:?}"), value),
            }),
            leaf if self.is_tensor(leaf) => names.push(prefix[..length.saturating_sub(1)].into()),
            _ => {}
        }
    }
}

/// Reads one tree from the front of `nodes`.
///
/// # Safety
/// They are those of a live message, which has these tensors.
pub(crate) unsafe fn decode(
    nodes: &mut slice::Iter<'_, sys::tspan_node>,
    tensors: &[Tensor],
) -> Tree {
    let node = nodes.next().expect("a message's tree is whole");
    // SAFETY: the caller's promise. It is called only for the kinds that have bytes.
    let bytes = || unsafe { c_slice(node.data.cast::<u8>(), node.integer) };
    let text = || String::from_utf8_lossy(bytes()).into_owned();
    // SAFETY: the caller's promise.
    let mut next = || unsafe { decode(nodes, tensors) };
    match node.kind {
        sys::TSPAN_NODE_BOOL => Tree::Bool(node.integer != 0),
        sys::TSPAN_NODE_INT => Tree::Int(node.integer),
        sys::TSPAN_NODE_BIG_INT => Tree::BigInt(text()),
        sys::TSPAN_NODE_FLOAT => Tree::Float(node.real),
        sys::TSPAN_NODE_COMPLEX => Tree::Complex(Complex {
            re: node.real,
            im: node.imaginary,
        }),
        sys::TSPAN_NODE_STRING => Tree::Str(text()),
        sys::TSPAN_NODE_BYTES => Tree::Bytes(bytes().into()),
        sys::TSPAN_NODE_TENSOR => Tree::Tensor(tensors[node.integer as usize].clone()),
        sys::TSPAN_NODE_LIST => Tree::List((0..node.integer).map(|_| next()).collect()),
        sys::TSPAN_NODE_TUPLE => Tree::Tuple((0..node.integer).map(|_| next()).collect()),
        sys::TSPAN_NODE_DICT => Tree::Dict((0..node.integer).map(|_| (next(), next())).collect()),
        _ => Tree::None,
    }
}
