//! Python's frameworks, called with Rust's values.

use tensorspan::{args, py, tree, Bridge, Channel, Complex, CopyOptions, DType, ErrorKind::*};
use tensorspan::{PyObject, Python, Request, Result, Tensor, Tree};

use crate::libraries::{sample, SAXPY};
use crate::{assert_fails, counting, items};

fn import(module: &str) -> Result<PyObject> {
    Python::start()?.import(module)
}

#[test]
fn values_go_there_and_back() -> Result<()> {
    let (builtins, copy) = (import("builtins")?, import("copy")?);
    let values = tree!({"a": [None, false, -1, u128::MAX], 2: ("é\0", b"\xff", 0.5, Complex { re: 0.0, im: 1.0 })});
    assert_eq!(
        py!(builtins.repr(&values))?.extract::<String>()?,
        r"{'a': [None, False, -1, 340282366920938463463374607431768211455], 2: ('é\x00', b'\xff', 0.5, 1j)}"
    );
    assert_eq!(
        format!("{:?}", py!(copy.deepcopy(&values))?.to_tree()?),
        format!("{values:?}")
    );
    let sorted = builtins.attr("sorted")?;
    assert_eq!(
        py!(sorted([1, 3, 1 + 1], reverse = true))?.extract::<Vec<i64>>()?,
        [3, 2, 1]
    );

    let dict = py!(builtins.dict(r#type = [1], n = -2))?;
    dict.set_item("n", 3)?;
    assert_eq!(dict.to_string(), "{'type': [1], 'n': 3}");
    assert!(!py!(builtins.list())?.is_true()?);
    let types = import("types")?;
    let space = py!(types.SimpleNamespace())?;
    space.set_attr("rate", 0.5)?;
    assert_eq!(space.attr("rate")?.extract::<f64>()?, 0.5);
    Ok(())
}

#[test]
fn failures_are_errors() -> Result<()> {
    let builtins = import("builtins")?;
    assert_fails(py!(builtins.int("x")), Framework, "ValueError");
    assert_fails(
        py!(builtins.str(1))?.extract::<i64>(),
        Invalid,
        "expected an i64",
    );
    let cycle = py!(builtins.list())?;
    py!(cycle.append(&cycle))?;
    assert_fails(cycle.to_tree(), Invalid, "hold themselves");
    let (sender, _receiver) = Channel::pair()?;
    assert_fails(
        sender.send_tree(&tree!({"f": &builtins}), b""),
        Invalid,
        "['f']: an object",
    );
    Ok(())
}

#[test]
fn a_tensor_goes_to_the_framework_that_is_called() -> Result<()> {
    let (torch, x) = (import("torch")?, counting(&[1, 3]));
    assert_eq!(
        items(&py!(torch.cumsum(&x, 1))?.extract()?),
        [0.0, 1.0, 3.0]
    );
    assert_eq!(
        py!(torch.cat([&x, &x], dim = 0))?
            .extract::<Tensor>()?
            .shape(),
        [2, 3]
    );
    let shared = py!(torch.as_tensor(&x))?;
    assert_eq!(
        py!(shared.mul_(2))?.extract::<Tensor>()?.data_ptr(),
        x.data_ptr()
    );
    assert_eq!(items(&x), [0.0, 2.0, 4.0]);

    // SAFETY: this is its signature.
    let saxpy = unsafe { sample("saxpy.so")?.function("saxpy", SAXPY) }?;
    let numpy = import("numpy")?;
    let y = py!(numpy.ones(3, dtype = "float32"))?;
    assert_eq!(py!(numpy.sum([1, 2]))?.extract::<i64>()?, 3);
    assert_eq!(py!(numpy.mean([1, 2]))?.extract::<f64>()?, 1.5);
    saxpy.call(args![2, &shared.item(0)?, &y])?;
    assert_eq!(items(&y.extract()?), [1.0, 5.0, 9.0]);
    Ok(())
}

#[test]
fn a_tree_goes_to_a_framework_and_into_a_model() -> Result<()> {
    let (torch, weight) = (import("torch")?, counting(&[1, 2]));
    let state = tree!({"weight": &weight, "bias": counting(&[1])});
    let tied = tree!([&weight, &weight]);
    let half =
        Bridge::open("torch")?.export_tree(&tied, &Request::new().convert(DType::FLOAT16))?;
    assert!(py!(torch.is_tensor(&half[0]))?.extract::<bool>()?);
    assert_eq!(half[0].to_tensor()?.dtype(), DType::FLOAT16);
    assert_eq!(
        half[0].to_tensor()?.data_ptr(),
        half[1].to_tensor()?.data_ptr()
    );

    let layer = py!(torch.nn.Linear(2, 1))?;
    state.copy_into(&py!(layer.state_dict())?.to_tree()?, &CopyOptions::new())?;
    let output = Tree::from(py!(layer(&weight))?);
    let batch = tree!({"y": output});
    assert_fails(batch.require(&Request::new()), Refused, "['y']: ");
    assert_fails(
        batch.require(&Request::new()),
        Refused,
        "; import it with Request::detach",
    );
    assert_eq!(
        items(&batch.require(&Request::new().detach())?["y"].to_tensor()?),
        [1.0]
    );
    Ok(())
}

#[test]
fn autograd_learns_of_a_write() -> Result<()> {
    let torch = import("torch")?;
    let (saved, weight) = (
        py!(torch.ones(1))?,
        py!(torch.ones(1, requires_grad = true))?,
    );
    let loss = py!(weight.mul(&saved))?;
    saved.extract::<Tensor>()?.host()?.set(&[0], 9f32)?;
    assert_fails(
        py!(loss.backward()),
        Framework,
        "modified by an inplace operation",
    );
    Ok(())
}

#[test]
fn a_scope_ends_though_a_python_cycle_holds_the_slice() -> Result<()> {
    let (builtins, mut samples) = (import("builtins")?, [3f32, 1.0, 2.0]);
    Tensor::with_slice_mut(&mut samples, &[3], |tensor| {
        let cycle = py!(builtins.list([tensor]))?;
        py!(cycle.append(&cycle))?;
        cycle.item(0)?.call_method("sort", [], []).map(drop)
    })?;
    assert_eq!(samples, [1.0, 2.0, 3.0]);
    Ok(())
}
