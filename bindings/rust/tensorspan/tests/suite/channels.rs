use std::time::Duration;
use std::{env, process, thread};

use tensorspan::ErrorKind::{Closed, Protocol, Refused, System, Timeout};
use tensorspan::*;

use crate::{assert_fails, counting};

const BRIEFLY: Option<Duration> = Some(Duration::from_millis(5));

#[test]
fn a_snapshot_outlives_its_sender() -> Result<()> {
    let (sender, receiver) = Channel::pair()?;
    let tensors = [counting(&[2, 3]), counting(&[100_000])];
    sender.send(&tensors, b"batch\0")?;
    tensors[0].host()?.set(&[0, 1], -1f32)?;
    sender.close();

    let Message { tensors, meta, .. } = receiver.recv()?;
    assert_fails(receiver.recv(), Closed, "");
    receiver.close();
    assert_eq!(meta, b"batch\0");
    assert_eq!(tensors[0].host::<f32>()?.get(&[0, 1]), Some(1.0));
    assert_eq!(tensors[1].host::<f32>()?.get(&[99_999]), Some(99_999.0));
    Ok(())
}

#[test]
fn a_shared_tensor_is_seen_by_both_ends() -> Result<()> {
    let (sender, receiver) = Channel::pair()?;
    let ours = [sender.empty(&[2], DType::INT32, &Request::new())?];
    sender.send_with(&ours, b"", CopyMode::Never, None)?;
    receiver.recv()?.tensors[0].copy_from_slice(&[4, 2])?;
    assert_eq!(ours[0].to_vec::<i32>()?, [4, 2]);
    assert_fails(
        sender.send_with(&[counting(&[2])], b"", CopyMode::Never, None),
        Refused,
        "",
    );
    Ok(())
}

#[test]
fn an_empty_or_full_channel_times_out() -> Result<()> {
    let (sender, receiver) = ChannelOptions::new().max_bytes(1).pair()?;
    assert_fails(receiver.recv_with(None, BRIEFLY), Timeout, "");
    let send = || sender.send_with(&[counting(&[1000])], b"", CopyMode::IfNeeded, BRIEFLY);
    send()?;
    assert_fails(send(), Timeout, "");
    receiver.recv()?;
    send()
}

#[test]
fn a_listener_accepts_a_peer() -> Result<()> {
    let path = env::temp_dir().join(format!("tensorspan-rust-{}.sock", process::id()));
    assert_fails(Channel::connect(&path), System, "tensorspan-rust");
    let listener = Listener::bind(&path)?;
    assert_fails(listener.accept(BRIEFLY), Timeout, "");
    let peer = thread::spawn(move || Channel::connect(path)?.send(&[], b"hello"));
    assert_eq!(listener.accept(None)?.recv()?.meta, b"hello");
    peer.join().unwrap()
}

#[test]
fn a_descriptor_maps_the_same_memory() -> Result<()> {
    let ours = counting(&[3]).copy(&Request::new().shared())?;
    let (fd, description) = ours.to_fd()?;
    Tensor::from_fd(&fd, &description)?
        .host()?
        .set(&[0], 9f32)?;
    assert_eq!(ours.to_vec::<f32>()?, [9.0, 1.0, 2.0]);
    assert_fails(Tensor::from_fd(&fd, &description[1..]), Protocol, "");
    assert_fails(counting(&[3]).to_fd(), Refused, "shared");
    Ok(())
}
