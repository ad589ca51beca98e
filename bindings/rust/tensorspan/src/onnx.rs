//! ONNX models, run by the names of their inputs and outputs.

use std::path::Path;

use crate::{args, Arg, Bridge, Error, Object, Result, Tensor};

/// A model that ONNX Runtime runs on the CPU. Several threads may run it at once.
#[derive(Debug)]
pub struct OnnxModel {
    model: Object,
    inputs: Vec<String>,
    outputs: Vec<String>,
}

fn names(model: &Object, list: &str) -> Result<Vec<String>> {
    let bytes: Vec<u8> = model
        .bridge
        .call(list, args![model])?
        .one::<Tensor>()?
        .to_vec()?;
    Ok(String::from_utf8_lossy(&bytes)
        .split_terminator('\0')
        .map(String::from)
        .collect())
}

impl OnnxModel {
    /// Loads an ONNX file, and leaves the number of threads to ONNX Runtime.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with_threads(path, 0)
    }

    /// Loads an ONNX file, to run each operator on this many threads.
    pub fn open_with_threads(path: impl AsRef<Path>, threads: usize) -> Result<Self> {
        let path = path.as_ref();
        let path = path
            .to_str()
            .ok_or_else(|| Error::invalid(format!("the path {path:?} is not UTF-8")))?;
        let runtime = Bridge::open("onnxruntime")?;
        let model = runtime
            .call("open_model_with_threads", args![path, threads])?
            .one()?;
        Ok(Self {
            inputs: names(&model, "list_inputs")?,
            outputs: names(&model, "list_outputs")?,
            model,
        })
    }

    /// The names of its inputs.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// The names of its outputs.
    pub fn outputs(&self) -> &[String] {
        &self.outputs
    }

    /// Gives the named outputs in that order, or all of them if none is named. The inputs are not
    /// copied, so they must be row-major.
    pub fn run(&self, inputs: &[(&str, &Tensor)], outputs: &[&str]) -> Result<Vec<Tensor>> {
        let (names, tensors): (Vec<Arg>, Vec<Arg>) = inputs
            .iter()
            .map(|&(name, tensor)| (Arg::from(name), Arg::from(tensor)))
            .unzip();
        let wanted: Vec<Arg> = outputs.iter().map(|&name| name.into()).collect();
        let runtime = self.model.bridge;
        let results: Object = runtime
            .call(
                "run_model_by_name",
                args![&self.model, &names[..], &tensors[..], &wanted[..]],
            )?
            .one()?;
        let count = if outputs.is_empty() {
            self.outputs.len()
        } else {
            outputs.len()
        };
        (0..count)
            .map(|at| runtime.call("get_output", args![&results, at])?.one())
            .collect()
    }
}
