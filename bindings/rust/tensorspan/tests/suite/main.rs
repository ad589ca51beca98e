//! Needs the bridge `ffi_test`, Python's frameworks and the samples, as `ctest -R rust` arranges.
//! Whatever needs a GPU is in the repository's `tests/hosts/rust`.

mod arrays;
mod calls;
mod channels;
mod dlpack;
mod libraries;
mod lifetime;
mod python;
mod soundness;
mod tensors;
mod trees;
mod views;

use std::fmt::Debug;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tensorspan::{Bridge, ErrorKind, Result, Tensor};

/// The test bridge, whose counters are process-wide, for one test at a time.
fn test_bridge() -> (Bridge, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    (Bridge::open("ffi_test").unwrap(), turn)
}

/// 0, 1, 2, ... in this shape.
fn counting(shape: &[usize]) -> Tensor {
    let items = (0..shape.iter().product()).map(|item: usize| item as f32);
    Tensor::from_vec(items.collect(), shape).unwrap()
}

fn items(tensor: &Tensor) -> Vec<f32> {
    tensor.to_vec().unwrap()
}

#[track_caller]
fn assert_fails(result: Result<impl Debug>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}
