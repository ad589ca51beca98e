//! Hand-overs and copies of all the tensors of a tree, in one call.

use std::collections::HashMap;
use std::ptr::{self, NonNull};

use crate::error::check;
use crate::nodes::Flat;
use crate::{sys, Bridge, Error, ErrorKind, Object, Request, Result, Stream, Tensor, Tree};

/// How to copy into existing tensors. `CopyOptions::new()` converts nothing, and blocks if either
/// side is on the host.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CopyOptions {
    flags: u32,
    stream: Option<Stream>,
}

impl CopyOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Converts the items to the destination's type. An integer that does not fit is `Invalid`.
    pub fn convert(mut self) -> Self {
        self.flags |= sys::TSPAN_CONVERT;
        self
    }

    /// Only queues a copy to a GPU or to pinned memory, and keeps both sides alive until it ends.
    pub fn non_blocking(mut self) -> Self {
        self.flags |= sys::TSPAN_NON_BLOCKING;
        self
    }

    /// The stream for GPU work, in place of the destination's or the source's.
    pub fn stream(mut self, stream: &Stream) -> Self {
        self.stream = Some(stream.clone());
        self
    }

    /// Copies each pair. A failure comes with the index of its pair, or -1.
    fn copy(&self, sources: &[Tensor], destinations: &[Tensor]) -> Result<(), (i64, Error)> {
        let stream = self
            .stream
            .as_ref()
            .map_or(sys::TSPAN_STREAM_UNSPECIFIED, Stream::as_raw);
        let mut failed = -1;
        // SAFETY: a `Tensor` is a pointer to a live tensor, and the counts are the slices'. No Rust
        // reference points into writable tensors.
        let copied = check(|error| unsafe {
            sys::tspan_batch_copy_into(
                sources.as_ptr().cast(),
                sources.len() as i64,
                destinations.as_ptr().cast(),
                destinations.len() as i64,
                self.flags,
                stream,
                &mut failed,
                error,
            )
        });
        copied.map_err(|error| (failed, error))
    }
}

impl Tensor {
    /// [`copy_into`](Self::copy_into), with a conversion or without blocking.
    pub fn copy_into_with(&self, destination: &Self, options: &CopyOptions) -> Result<()> {
        let (source, destination) = (
            std::slice::from_ref(self),
            std::slice::from_ref(destination),
        );
        options
            .copy(source, destination)
            .map_err(|(_, error)| error)
    }
}

fn flatten<'a>(tree: &'a Tree, request: &Request) -> Result<Flat<'a>> {
    let flat = Flat::new(tree, request)?;
    match flat.tensors.is_empty() {
        true => Err(Error::new(
            ErrorKind::NotATensor,
            format!("there is no tensor in {}", tree.describe()),
        )),
        false => Ok(flat),
    }
}

/// Runs a batch call that gives a pointer for each tensor, and makes a tree of `leaf` of each.
fn hand_over<T>(
    tree: &Tree,
    request: &Request,
    call: impl FnOnce(&Flat<'_>, &sys::tspan_request, *mut *mut T, &mut i64) -> Result<()>,
    mut leaf: impl FnMut(NonNull<T>) -> Tree,
) -> Result<Tree> {
    let flat = flatten(tree, request)?;
    let (mut results, mut failed) = (vec![ptr::null_mut(); flat.tensors.len()], -1);
    request
        .for_tree()
        .lend(|request| call(&flat, request, results.as_mut_ptr(), &mut failed))
        .map_err(|error| flat.blame(failed, error))?;
    let mut leaves = results
        .into_iter()
        .map(|raw| NonNull::new(raw).map_or(Tree::None, &mut leaf));
    Ok(flat.rebuild(tree, &mut leaves))
}

impl Tree {
    /// [`Tensor::require`] for every tensor, or for none if one is refused. The structure and the
    /// other leaves are kept, and tied tensors share a copy. [`Request::convert`] converts only the
    /// tensors of its type's kind: floating, integer, complex or bool.
    pub fn require(&self, request: &Request) -> Result<Self> {
        let call = |flat: &Flat<'_>, request: &_, results, failed: &mut _| {
            let (sources, count) = flat.as_raw();
            // SAFETY: the tensors are alive, and there is room for as many results.
            check(|error| unsafe {
                sys::tspan_batch_require(sources, count, request, results, failed, error)
            })
        };
        hand_over(self, request, call, |raw| Tensor(raw).into())
    }

    /// The same for [`Tensor::copy`].
    pub fn copy(&self, request: &Request) -> Result<Self> {
        self.require(&request.for_copy())
    }

    /// Copies each tensor into the one that the same keys lead to in `destination`. All are checked
    /// before any is written, and leaves that are not tensors are ignored.
    pub fn copy_into(&self, destination: &Self, options: &CopyOptions) -> Result<()> {
        let sources = flatten(self, &Request::new())?;
        let targets = flatten(destination, &Request::new())?;
        let mut by_name = HashMap::new();
        for (at, name) in targets.names(destination)?.into_iter().enumerate() {
            if by_name.insert(name, at).is_some() {
                return Err(targets.blame(
                    at as i64,
                    Error::invalid("the destination has this key twice"),
                ));
            }
        }
        let missing = |side: &Flat<'_>, at: usize, other| {
            side.blame(
                at as i64,
                Error::invalid(format!("the {other} has no tensor there")),
            )
        };
        let partner = |(at, name): (usize, &String)| match by_name.remove(name) {
            Some(target) => Ok(targets.tensors[target].clone()),
            None => Err(missing(&sources, at, "destination")),
        };
        let ordered: Vec<_> = sources
            .names(self)?
            .iter()
            .enumerate()
            .map(partner)
            .collect::<Result<_>>()?;
        if let Some(at) = by_name.into_values().min() {
            return Err(missing(&targets, at, "source"));
        }
        options
            .copy(&sources.tensors, &ordered)
            .map_err(|(at, error)| sources.blame(at, error))
    }
}

impl Bridge {
    /// [`export`](Self::export) for every tensor, by the rules of [`Tree::require`]. The result has
    /// a [`Tree::Object`] for each.
    pub fn export_tree(self, tree: &Tree, request: &Request) -> Result<Tree> {
        let call = |flat: &Flat<'_>, request: &_, results, failed: &mut _| {
            let (sources, count) = flat.as_raw();
            // SAFETY: the tensors are alive, and there is room for as many results.
            check(|error| unsafe {
                sys::tspan_batch_export(
                    self.as_raw(),
                    sources,
                    count,
                    request,
                    results,
                    failed,
                    error,
                )
            })
        };
        hand_over(tree, request, call, |raw| {
            Object { raw, bridge: self }.into()
        })
    }
}
