//! Trees on a channel: as a message, or pushed into the peer's own tensors.

use std::ffi::{c_char, CString};
use std::time::Duration;

use crate::channel::{nanoseconds, restarting};
use crate::error::{c_string, check};
use crate::nodes::Flat;
use crate::{sys, Channel, CopyMode, Error, Request, Result, Tree};

/// How to send a tree. `SendOptions::new()` sends as [`Channel::send`] does.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct SendOptions {
    copy: CopyMode,
    flags: u32,
    timeout: Option<Duration>,
}

impl Default for SendOptions {
    fn default() -> Self {
        Self {
            copy: CopyMode::IfNeeded,
            flags: 0,
            timeout: None,
        }
    }
}

impl SendOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says when to send a snapshot in place of the memory itself.
    pub fn copy(mut self, copy: CopyMode) -> Self {
        self.copy = copy;
        self
    }

    /// Does not wait for GPU work: the message leaves when that is done. See [`Channel::flush`].
    pub fn non_blocking(mut self) -> Self {
        self.flags |= sys::TSPAN_NON_BLOCKING;
        self
    }

    /// Bounds the wait for room.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}

/// Runs a C call on a tree's tensors and their names.
fn with_names(
    tree: &Tree,
    call: impl FnOnce(*const *const c_char, &Flat<'_>, *mut sys::tspan_error) -> i32,
) -> Result<()> {
    let flat = Flat::new(tree, &Request::new())?;
    let names: Vec<CString> = flat
        .names(tree)?
        .iter()
        .map(c_string)
        .collect::<Result<_>>()?;
    let pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    check(|error| call(pointers.as_ptr(), &flat, error))
}

impl Channel {
    /// [`send`](Self::send) for a tree, which [`Message::into_tree`](crate::Message::into_tree)
    /// gives, as does a peer in any language. Tied tensors are sent once.
    pub fn send_tree(&self, tree: &Tree, meta: &[u8]) -> Result<()> {
        self.send_tree_with(tree, meta, &SendOptions::new())
    }

    /// [`send_tree`](Self::send_tree), with options.
    pub fn send_tree_with(&self, tree: &Tree, meta: &[u8], options: &SendOptions) -> Result<()> {
        let flat = Flat::new(tree, &Request::new())?;
        if let Some(position) = flat.first_opaque {
            let error = Error::invalid("an object that is not a tensor cannot be sent");
            return Err(flat.blame_node(position, error));
        }
        let sent = restarting(options.timeout, |timeout| {
            // SAFETY: the nodes point into `tree` and `flat`, and the lengths are the slices'.
            check(|error| unsafe {
                sys::tspan_channel_send_tree(
                    self.0.as_ptr(),
                    flat.nodes.as_ptr(),
                    flat.nodes.len() as i64,
                    meta.as_ptr().cast(),
                    meta.len() as i64,
                    options.copy as i32,
                    options.flags,
                    timeout,
                    error,
                )
            })
        });
        sent.map_err(Error::advise_a_snapshot)
    }

    /// Copies a tree's tensors into those that the peer gives to [`pull`](Self::pull), through two
    /// reused buffers, and blocks until it has them all. `timeout` bounds each wait for the peer.
    pub fn push(&self, tree: &Tree, timeout: Option<Duration>) -> Result<()> {
        self.push_with(tree, 0, timeout)
    }

    /// [`push`](Self::push), with the most that each buffer holds; 0 gives the default.
    pub fn push_with(
        &self,
        tree: &Tree,
        buffer_bytes: usize,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let (bytes, timeout) = (
            buffer_bytes.try_into().unwrap_or(i64::MAX),
            nanoseconds(timeout),
        );
        with_names(tree, |names, flat, error| {
            let (tensors, count) = flat.as_raw();
            // SAFETY: the channel is open, and there is a name for each tensor.
            unsafe {
                sys::tspan_channel_push(
                    self.0.as_ptr(),
                    names,
                    count,
                    tensors,
                    count,
                    bytes,
                    timeout,
                    error,
                )
            }
        })
    }

    /// Writes the peer's push into the tensors of `destination`. Keys, shapes and types are
    /// compared first. If the peer dies, the error says whether they are partly written.
    pub fn pull(&self, destination: &Tree, timeout: Option<Duration>) -> Result<()> {
        let timeout = nanoseconds(timeout);
        with_names(destination, |names, flat, error| {
            let (tensors, count) = flat.as_raw();
            // SAFETY: the channel is open, and there is a name for each tensor. No Rust reference
            // points into writable tensors.
            unsafe {
                sys::tspan_channel_pull(
                    self.0.as_ptr(),
                    names,
                    count,
                    tensors,
                    count,
                    timeout,
                    error,
                )
            }
        })
    }
}
