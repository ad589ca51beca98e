//! Code that knows nothing of tensorspan: C functions, tvm-ffi modules and ONNX models.

use std::env;

use tensorspan::{args, load, ErrorKind::*, Library, OnnxModel, Result, Tensor};

use crate::{assert_fails, counting, items};

pub const SAXPY: &str = "void(dim n, f32 a, array<f32, n> x, mut array<f32, n> y)";

pub fn sample(name: &str) -> Result<Library> {
    load(format!("{}/{name}", env::var("SAMPLES").unwrap()))
}

#[test]
fn a_c_function_is_called_only_with_what_fits() -> Result<()> {
    // SAFETY: this is its signature.
    let saxpy = unsafe { sample("saxpy.so")?.function("saxpy", SAXPY) }?;
    let (x, y) = (counting(&[3]), counting(&[3]));
    saxpy.call(args![2.0, &x, &y])?;
    assert_fails(
        saxpy.call(args![2.0, &counting(&[4]), &y]),
        Invalid,
        "(y) has the extent 3",
    );
    assert_fails(saxpy.call(args![2.0, &x]), Invalid, "");
    let readonly = Tensor::with_slice(&[0f32; 3], &[3], |y| saxpy.call(args![2.0, &x, y]));
    assert_fails(readonly, Refused, "read-only");
    assert_fails(
        saxpy.call(args![2.0, &x, &y.slice_by(0, .., -1)?]),
        Refused,
        "would be lost",
    );
    assert_eq!(items(&y), [0.0, 3.0, 6.0]);

    assert_fails(sample("absent.so"), System, "absent.so");
    // SAFETY: there is no such function to call.
    assert_fails(
        unsafe { sample("saxpy.so")?.function("daxpy", SAXPY) },
        NotFound,
        "daxpy",
    );
    Ok(())
}

#[test]
fn an_out_array_is_a_result() -> Result<()> {
    const SCALE: &str = "void(dim<i32> n, f32 factor, array<f32, n> x, out array<f32, n> y)";
    // SAFETY: this is its signature.
    let scale = unsafe { sample("functions.so")?.function("scale", SCALE) }?;
    assert_eq!(
        items(&scale.call(args![3, &counting(&[2])])?.one()?),
        [0.0, 3.0]
    );
    Ok(())
}

#[test]
fn a_tvm_ffi_function_needs_no_signature() -> Result<()> {
    let module = sample("tvm_module.so")?;
    // SAFETY: both check their arguments, and write none.
    let (clone, echo) = unsafe { (module.tvm_function("clone")?, module.tvm_function("echo")?) };
    assert_eq!(
        items(&clone.call(args![&counting(&[2])])?.one()?),
        [0.0, 1.0]
    );
    assert_eq!(
        echo.call(args!["a longer text"])?.one::<String>()?,
        "a longer text"
    );
    let list: Vec<tensorspan::Value> = echo.call(args![[1, 2.5]])?.one()?;
    assert_eq!(format!("{list:?}"), "[Int(1), Float(2.5)]");
    let pointer = tensorspan::Arg::Pointer(std::ptr::null_mut());
    assert_fails(echo.call(args![1, [[pointer]]]), Refused, "call_unchecked");
    Ok(())
}

#[test]
fn an_onnx_model_runs_by_name() -> Result<()> {
    let model = OnnxModel::open_with_threads(env::var("MODEL").unwrap(), 1)?;
    assert_eq!(
        (model.inputs(), model.outputs()),
        (&["x".into()][..], &["y".into()][..])
    );
    let x = Tensor::from_vec(vec![1f32, 2.0, 3.0], &[1, 3])?;
    for outputs in [&["y"][..], &[]] {
        assert_eq!(items(&model.run(&[("x", &x)], outputs)?[0]), [14.5, 0.0]);
    }
    assert!(model
        .run(&[("input", &x)], &[])
        .unwrap_err()
        .to_string()
        .contains("input"));
    Ok(())
}
