//! The Rust peer of `tests/hosts/feed.py`, which describes the exchange.
//!
//! Usage: `rust_receiver [--gpu] SOCKET`. With `--gpu` it receives on a CUDA stream of its own.

use std::{env, fmt::Debug, sync::Arc};

use tensorspan::{Channel, DType, Element, ErrorKind, Result, Tensor};
use tensorspan_checks::{new_stream, start_driver};

fn check_and_reverse<T: Element + From<i16> + std::ops::Add<Output = T> + PartialEq + Debug>(
    tensor: &Tensor,
    start: i16,
) -> Result<()> {
    let (mut items, mut expected) = (tensor.to_vec::<T>()?, T::from(start));
    for item in &items {
        assert_eq!(*item, expected);
        expected = expected + T::from(1);
    }
    items.reverse();
    tensor.copy_from_slice(&items)?;
    tensor.stream().synchronize()
}

fn main() -> Result<()> {
    let stream = env::args().any(|argument| argument == "--gpu").then(|| {
        start_driver();
        new_stream(Arc::default())
    });
    let channel = Channel::connect(env::args_os().next_back().unwrap())?;
    loop {
        let message = match channel.recv_with(stream.as_ref(), None) {
            Err(error) if error.kind() == ErrorKind::Closed => return Ok(()),
            received => received?,
        };
        let start = String::from_utf8_lossy(&message.meta).parse().unwrap();
        let mut seen = Vec::new();
        for tensor in &message.tensors {
            match tensor.dtype() {
                DType::FLOAT32 => check_and_reverse::<f32>(tensor, start)?,
                _ => check_and_reverse::<i64>(tensor, start)?,
            }
            seen.push(format!(
                "{} {} {:?}",
                tensor.device(),
                tensor.dtype(),
                tensor.shape()
            ));
        }
        channel.send(&message.tensors, seen.join("; ").as_bytes())?;
    }
}
