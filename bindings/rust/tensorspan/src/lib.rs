//! Hand a tensor to any framework, language or process: no copy, no race, no leak.
//!
//! ```
//! use tensorspan::Tensor;
//!
//! let (tensor, loan) = Tensor::lend(vec![1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! tensor.host::<f32>()?.set(&[1, 0], 30.0)?;
//! drop(tensor);
//! assert_eq!(loan.reclaim().unwrap(), [1.0, 2.0, 30.0, 4.0]);
//! # Ok::<(), tensorspan::Error>(())
//! ```
//!
//! # Aliasing
//!
//! A framework, another process or a clone of the handle may write a [`Tensor`]'s memory at any
//! time, so no safe function gives a reference into it. Safe code copies ([`Tensor::to_vec`]), uses
//! single loads and stores ([`HostView`]), or waits until it is the only owner again ([`Loan`]). A
//! write that races with any of these changes which values are read, and nothing else.
//!
//! Memory that Rust code can still read ([`Tensor::from_shared`]) is marked read-only, and only
//! `unsafe` code can lift that. Bridges, and the frameworks behind them, are trusted to heed it.

#![warn(missing_docs)]

#[cfg(not(all(unix, target_pointer_width = "64")))]
compile_error!("tensorspan needs a 64-bit Unix target");

#[cfg(feature = "ndarray")]
mod array;
mod batch;
mod bridge;
mod cai;
mod callback;
mod channel;
mod channel_tree;
#[cfg(feature = "cudarc")]
mod cuda_slice;
mod device;
mod dlpack;
mod dtype;
mod error;
mod function;
mod host;
mod import;
mod library;
mod nodes;
mod onnx;
mod owner;
mod process;
mod python;
mod request;
mod scope;
mod stream;
mod tensor;
mod tree;
mod value;
mod view;
mod word;

pub use batch::CopyOptions;
pub use bridge::{Bridge, Object};
pub use cai::{Cai, CaiStream};
pub use channel::{Channel, ChannelOptions, Listener, Message};
pub use channel_tree::SendOptions;
#[cfg(feature = "cudarc")]
pub use cuda_slice::CudaSliceGuard;
pub use device::Device;
pub use dlpack::{Dlpack, LegacyDlpack};
pub use dtype::{Complex, DType, Element, Plain};
pub use error::{Error, ErrorKind, Reason, Result};
pub use function::Function;
pub use host::{HostView, Items};
pub use import::{Loan, RawBuffer};
pub use library::{load, Kernel, Library};
pub use onnx::OnnxModel;
pub use owner::Owner;
pub use process::{collect, collect_all, report, version, Setting};
pub use python::{PyObject, Python};
pub use request::{CopyMode, Request};
pub use stream::Stream;
pub use tensor::Tensor;
pub use tensorspan_sys as sys;
pub use tree::Tree;
pub use value::{Arg, Callback, FromValue, Results, Value};
