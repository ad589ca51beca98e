//! Tensors between processes.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::time::{Duration, Instant};

use crate::error::{c_count, c_slice, c_string, check, output};
use crate::nodes::decode;
use crate::{sys, CopyMode, DType, Error, ErrorKind, Request, Result, Stream, Tensor, Tree};

/// A timeout as C takes it.
pub(crate) fn nanoseconds(timeout: Option<Duration>) -> i64 {
    timeout
        .and_then(|timeout| timeout.as_nanos().try_into().ok())
        .unwrap_or(sys::TSPAN_FOREVER)
}

/// Runs a call that takes a timeout, and after a signal again with the time that is left.
pub(crate) fn restarting<T>(
    timeout: Option<Duration>,
    mut call: impl FnMut(i64) -> Result<T>,
) -> Result<T> {
    let limit = timeout.map(|timeout| (timeout, Instant::now()));
    loop {
        let left = limit.map(|(timeout, start)| timeout.saturating_sub(start.elapsed()));
        match call(nanoseconds(left)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => return result,
        }
    }
}

/// Opens channels with other settings than the defaults.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ChannelOptions(sys::tspan_channel_options);

impl ChannelOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Bounds what this end has sent and the peer not received. One message is always admitted.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.0.max_bytes = bytes.try_into().unwrap_or(i64::MAX);
        self
    }

    /// Accepts, or connects to, a process of another user.
    pub fn any_user(mut self) -> Self {
        self.0.flags |= sys::TSPAN_ANY_USER;
        self
    }

    /// Two connected ends.
    pub fn pair(&self) -> Result<(Channel, Channel)> {
        let mut second = ptr::null_mut();
        // SAFETY: the pointers are to live values, and success gives two channels.
        unsafe {
            let first =
                output(|first, error| sys::tspan_channel_pair(&self.0, first, &mut second, error))?;
            Ok((Channel(first), Channel(NonNull::new_unchecked(second))))
        }
    }

    /// Connects to the listener at `path`.
    pub fn connect(&self, path: impl AsRef<Path>) -> Result<Channel> {
        let path = c_string(path.as_ref().as_os_str().as_bytes())?;
        // SAFETY: the pointers are to live values.
        let connect = |channel, error| unsafe {
            sys::tspan_channel_connect(path.as_ptr(), &self.0, channel, error)
        };
        restarting(None, |_| output(connect)).map(Channel)
    }

    /// Listens at `path`, in place of a socket file that nobody listens on.
    pub fn listen(&self, path: impl AsRef<Path>) -> Result<Listener> {
        let path = c_string(path.as_ref().as_os_str().as_bytes())?;
        // SAFETY: the pointers are to live values.
        let listener = output(|listener, error| unsafe {
            sys::tspan_listener_open(path.as_ptr(), &self.0, listener, error)
        });
        listener.map(Listener)
    }

    /// Takes over a connected `SOCK_SEQPACKET` Unix socket.
    pub fn adopt(&self, socket: OwnedFd) -> Result<Channel> {
        // SAFETY: the descriptor is ours, and is forgotten once C has taken it.
        let channel = output(|channel, error| unsafe {
            sys::tspan_channel_adopt(socket.as_raw_fd(), &self.0, channel, error)
        })?;
        std::mem::forget(socket);
        Ok(Channel(channel))
    }
}

/// What one [`Channel::send`] or [`Channel::send_tree`] sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Message {
    /// The tensors, in order. They stay valid after the channel and the sender are gone.
    pub tensors: Vec<Tensor>,
    /// The metadata.
    pub meta: Vec<u8>,
    /// `None` for a plain list of `tensors`, so that 1.0's messages hold each tensor once.
    tree: Option<Tree>,
}

fn is_plain_list(nodes: &[sys::tspan_node]) -> bool {
    let is_tensor = |(node, at): (&sys::tspan_node, i64)| {
        node.kind == sys::TSPAN_NODE_TENSOR && node.integer == at
    };
    nodes[0].kind == sys::TSPAN_NODE_LIST && nodes[1..].iter().zip(0..).all(is_tensor)
}

impl Message {
    /// The tree that was sent. What [`Channel::send`] sent is a list.
    pub fn into_tree(self) -> Tree {
        self.tree.unwrap_or_else(|| self.tensors.into())
    }

    /// # Safety
    /// The caller owns `message`, which this releases.
    pub(crate) unsafe fn take(message: NonNull<sys::tspan_message>) -> Result<Self> {
        let message = message.as_ptr();
        // SAFETY: the message is alive until the last call.
        unsafe {
            let tensors = (0..sys::tspan_message_count(message))
                .map(|at| {
                    output(|tensor, error| sys::tspan_message_tensor(message, at, tensor, error))
                })
                .map(|tensor| tensor.map(Tensor))
                .collect::<Result<Vec<_>>>();
            let size = sys::tspan_message_meta_size(message);
            let meta = c_slice(sys::tspan_message_meta(message).cast::<u8>(), size).to_vec();
            let nodes = c_slice(
                sys::tspan_message_nodes(message),
                sys::tspan_message_node_count(message),
            );
            let tree = match &tensors {
                Ok(tensors) if !is_plain_list(nodes) => Some(decode(&mut nodes.iter(), tensors)),
                _ => None,
            };
            sys::tspan_message_release(message);
            Ok(Self {
                tensors: tensors?,
                meta,
                tree,
            })
        }
    }
}

/// One end of a connection that carries tensors. Dropping it closes it.
///
/// A timeout of `None` has no limit. After `Timeout` nothing was sent or lost.
#[derive(Debug)]
pub struct Channel(pub(crate) NonNull<sys::tspan_channel>);

// SAFETY: any thread may use or close a channel.
unsafe impl Send for Channel {}
// SAFETY: the C library locks it, and only closing needs it alone.
unsafe impl Sync for Channel {}

impl Channel {
    /// Two connected ends.
    pub fn pair() -> Result<(Self, Self)> {
        ChannelOptions::new().pair()
    }

    /// Connects to the listener at `path`.
    pub fn connect(path: impl AsRef<Path>) -> Result<Self> {
        ChannelOptions::new().connect(path)
    }

    /// Sends one message. A shared tensor goes as it is, so that both sides see each other's
    /// writes, and any other as a snapshot. Blocks while the channel is full.
    pub fn send(&self, tensors: &[Tensor], meta: &[u8]) -> Result<()> {
        self.send_with(tensors, meta, CopyMode::IfNeeded, None)
    }

    /// [`send`](Self::send), with a choice of when to take a snapshot and a timeout.
    pub fn send_with(
        &self,
        tensors: &[Tensor],
        meta: &[u8],
        copy: CopyMode,
        timeout: Option<Duration>,
    ) -> Result<()> {
        restarting(timeout, |timeout| {
            // SAFETY: a `Tensor` is a pointer to a live tensor, and the lengths are the slices'.
            check(|error| unsafe {
                sys::tspan_channel_send(
                    self.0.as_ptr(),
                    tensors.as_ptr().cast(),
                    tensors.len() as i64,
                    meta.as_ptr().cast(),
                    meta.len() as i64,
                    copy as i32,
                    timeout,
                    error,
                )
            })
        })
        .map_err(Error::advise_a_snapshot)
    }

    /// Blocks until the non-blocking sends have left, and gives the error of one that failed.
    pub fn flush(&self, timeout: Option<Duration>) -> Result<()> {
        restarting(timeout, |timeout| {
            // SAFETY: the channel is open.
            check(|error| unsafe { sys::tspan_channel_flush(self.0.as_ptr(), timeout, error) })
        })
    }

    /// A descriptor to poll for writing. It is ready while a message as large as the last could be
    /// sent with no wait.
    pub fn room_fd(&self) -> Result<BorrowedFd<'_>> {
        let mut fd = -1;
        // SAFETY: the channel is open, and keeps the descriptor open.
        unsafe {
            check(|error| sys::tspan_channel_room_fd(self.0.as_ptr(), &mut fd, error))?;
            Ok(BorrowedFd::borrow_raw(fd))
        }
    }

    /// From now on, CPU tensors arrive at this end as pinned memory, registered through this GPU.
    pub fn pin_memory(&self, gpu: i32) -> Result<()> {
        // SAFETY: the channel is open.
        check(|error| unsafe { sys::tspan_channel_pin_memory(self.0.as_ptr(), gpu, error) })
    }

    /// Waits for one message. `Closed` once the peer is gone and all is read.
    pub fn recv(&self) -> Result<Message> {
        self.recv_with(None, None)
    }

    /// [`recv`](Self::recv), with the stream on which GPU tensors will be used and a timeout.
    pub fn recv_with(&self, stream: Option<&Stream>, timeout: Option<Duration>) -> Result<Message> {
        let request = stream.map_or_else(Request::new, |stream| Request::new().stream(stream));
        let message = restarting(timeout, |timeout| {
            // SAFETY: the channel is open.
            request.submit(|request, message, error| unsafe {
                sys::tspan_channel_recv(self.0.as_ptr(), request, timeout, message, error)
            })
        })?;
        // SAFETY: the message is ours.
        unsafe { Message::take(message) }
    }

    /// [`Tensor::empty`] in one of the channel's recycled segments: fill it, then send it with no
    /// copy. Its items are zero, or what an earlier message left there.
    pub fn empty(&self, shape: &[usize], dtype: DType, request: &Request) -> Result<Tensor> {
        let (axes, ndim) = (shape.as_ptr().cast(), c_count(shape));
        // SAFETY: the channel is open, and `shape` has that many 64-bit lengths.
        let tensor = request.submit(|request, tensor, error| unsafe {
            sys::tspan_channel_empty(self.0.as_ptr(), axes, ndim, dtype.0, request, tensor, error)
        });
        tensor.map(Tensor)
    }

    /// Closes it now, as dropping it does.
    pub fn close(self) {}
}

impl AsFd for Channel {
    /// The descriptor to poll for reading.
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open as long as the channel is.
        unsafe { BorrowedFd::borrow_raw(sys::tspan_channel_fd(self.0.as_ptr())) }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: nobody else is using it.
        unsafe { sys::tspan_channel_close(self.0.as_ptr()) }
    }
}

/// A Unix socket that accepts channels. Dropping it closes it.
#[derive(Debug)]
pub struct Listener(pub(crate) NonNull<sys::tspan_listener>);

// SAFETY: any thread may use or close a listener.
unsafe impl Send for Listener {}
// SAFETY: only closing needs it alone.
unsafe impl Sync for Listener {}

impl Listener {
    /// Listens at `path`, in place of a socket file that nobody listens on.
    pub fn bind(path: impl AsRef<Path>) -> Result<Self> {
        ChannelOptions::new().listen(path)
    }

    /// Waits for a peer; for ever if `timeout` is `None`.
    pub fn accept(&self, timeout: Option<Duration>) -> Result<Channel> {
        let channel = restarting(timeout, |timeout| {
            // SAFETY: the listener is open.
            output(|channel, error| unsafe {
                sys::tspan_listener_accept(self.0.as_ptr(), timeout, channel, error)
            })
        });
        channel.map(Channel)
    }

    /// Closes it now, as dropping it does.
    pub fn close(self) {}
}

impl AsFd for Listener {
    /// The descriptor to poll for reading.
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open as long as the listener is.
        unsafe { BorrowedFd::borrow_raw(sys::tspan_listener_fd(self.0.as_ptr())) }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // SAFETY: nobody else is using it.
        unsafe { sys::tspan_listener_close(self.0.as_ptr()) }
    }
}

impl Tensor {
    /// A shared tensor as a descriptor and a description, for a transport of your own. Waits for
    /// pending work.
    pub fn to_fd(&self) -> Result<(OwnedFd, Vec<u8>)> {
        let (mut fd, mut size) = (-1, 0);
        let mut description = vec![0u8; sys::TSPAN_DESCRIPTION_SIZE];
        // SAFETY: there is room for any description, and the new descriptor is ours.
        let fd = unsafe {
            let bytes = description.as_mut_ptr().cast();
            check(|error| sys::tspan_tensor_to_fd(self.as_raw(), &mut fd, bytes, &mut size, error))
                .map_err(Error::advise_a_copy_first)?;
            OwnedFd::from_raw_fd(fd)
        };
        description.truncate(size as usize);
        Ok((fd, description))
    }

    /// The reverse of [`to_fd`](Self::to_fd), in any process. Both arguments are checked.
    pub fn from_fd(fd: impl AsFd, description: &[u8]) -> Result<Self> {
        let (bytes, size) = (description.as_ptr().cast(), description.len() as i64);
        // SAFETY: the descriptor is open, and the length is the slice's.
        let tensor = output(|tensor, error| unsafe {
            sys::tspan_tensor_from_fd(fd.as_fd().as_raw_fd(), bytes, size, tensor, error)
        });
        tensor.map(Self)
    }
}
