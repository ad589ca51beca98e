//! What safe code must not be able to do: read uninitialised memory, race, or outlive a borrow.

use std::os::unix::process::ExitStatusExt;
use std::{env, panic, process::Command, thread, time::Duration};

use tensorspan::{DType, ErrorKind::*, Request, Result, Tensor};

use crate::{assert_fails, test_bridge};

#[test]
fn new_memory_is_zero_even_where_it_is_reused() -> Result<()> {
    let (bridge, _turn) = test_bridge();
    for count in [1, 100, 10_000, 1 << 20] {
        for _ in 0..3 {
            let ours = Tensor::empty(&[count], DType::UINT8, &Request::new())?;
            let theirs = bridge.empty(&[count], DType::UINT8, &Request::new())?;
            for tensor in [ours, theirs] {
                assert!(tensor.to_vec::<u8>()? == vec![0; count]);
                tensor.copy_from_slice(&vec![0xAB_u8; count])?;
            }
        }
    }
    Ok(())
}

/// Each writer has a byte of its own, so any other byte was never written by anyone.
#[test]
fn a_race_of_copies_and_stores_gives_only_bytes_that_were_written() -> Result<()> {
    const COUNT: usize = 256;
    let ones = Tensor::from_vec(vec![0x0101_0101_u32; COUNT], &[COUNT])?;
    let shared = ones.copy(&Request::new())?;
    let (words, bytes) = (
        shared.host::<u32>()?,
        shared.reinterpret(DType::UINT8)?.host::<u8>()?,
    );
    let truths = shared.reinterpret(DType::BOOL)?;
    let rounds = || 0..20 * COUNT;
    thread::scope(|scope| {
        scope.spawn(|| rounds().for_each(|_| ones.copy_into(&shared, None).unwrap()));
        scope.spawn(|| rounds().for_each(|at| words.set(&[at % COUNT], 0x0202_0202).unwrap()));
        scope.spawn(|| rounds().for_each(|at| bytes.set(&[at % (4 * COUNT)], 3).unwrap()));
        for _ in 0..50 {
            let seen = shared.to_vec::<u32>()?.into_iter().chain(&words);
            assert!(seen
                .flat_map(u32::to_ne_bytes)
                .all(|byte| (1..=3).contains(&byte)));
            assert!(truths
                .to_vec::<bool>()?
                .into_iter()
                .all(|truth| truth as u8 == 1));
        }
        Ok(())
    })
}

#[test]
fn a_slice_is_lent_in_place() -> Result<()> {
    let mut items = [1, 2, 3, 4];
    Tensor::with_slice(&items, &[2, 2], |tensor| {
        assert_eq!(tensor.data_ptr().cast_const(), items.as_ptr().cast());
        assert_fails(tensor.copy_from_slice(&[0; 4]), Refused, "read-only");
        Ok(())
    })?;
    Tensor::with_slice_mut(&mut items[2..], &[2], |tensor| {
        tensor.copy_from_slice(&[7, 8])
    })?;
    assert_eq!(items, [1, 2, 7, 8]);
    assert_fails(
        Tensor::with_slice(&items, &[5], |_| Ok(())),
        Invalid,
        "do not fill",
    );
    Ok(())
}

#[test]
fn a_scope_waits_for_another_thread_even_in_a_panic() {
    let mut items = [0];
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        Tensor::with_slice_mut::<_, ()>(&mut items, &[1], |tensor| {
            let held = tensor.clone();
            thread::spawn(move || {
                thread::sleep(Duration::from_millis(50));
                held.copy_from_slice(&[7])
            });
            panic::resume_unwind(Box::new(()))
        })
    }));
    assert!(outcome.is_err());
    assert_eq!(items, [7]);
}

#[test]
fn a_tensor_that_escapes_its_scope_aborts() {
    const SIGABRT: i32 = 6;
    if env::var_os("ESCAPE").is_some() {
        let _escaped = Tensor::with_slice(&[1u8], &[1], |tensor| Ok(tensor.clone()));
        return;
    }
    let child = Command::new(env::current_exe().unwrap())
        .args(["--nocapture", "a_tensor_that_escapes_its_scope_aborts"])
        .env("ESCAPE", "1")
        .current_dir(env::temp_dir())
        .output()
        .unwrap();
    assert_eq!(child.status.signal(), Some(SIGABRT));
    assert!(String::from_utf8_lossy(&child.stderr).contains("still held after its scope"));
}
