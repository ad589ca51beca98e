//! Lends Rust's own vectors to torch, which runs a small layer on them and changes one in place.
//!
//! `TENSORSPAN_PYTHON` names the interpreter of an environment that has torch.

use tensorspan::{args, Arg, Bridge, Object, Request, Result, Tensor};

/// `owner.name(*arguments)` in Python.
fn call(python: Bridge, owner: &Object, name: &str, arguments: &[&Object]) -> Result<Object> {
    let callable: Object = python.call("get_attribute", args![owner, name])?.one()?;
    let arguments: Vec<Arg> = arguments.iter().map(|&argument| argument.into()).collect();
    python
        .call("call_object", args![&callable, &arguments[..]])?
        .one()
}

fn main() -> Result<()> {
    Bridge::open("libpython")?.call("start", args![""])?;
    let (python, torch) = (Bridge::open("python")?, Bridge::open("torch")?);
    let module: Object = python.call("import_module", args!["torch"])?.one()?;
    let to_torch = |tensor: Tensor| torch.export(&tensor, &Request::new());

    let samples = vec![1f32, 2.0, 3.0, 0.0, 1.0, 5.0];
    let address = samples.as_ptr() as i64;
    let (lent, loan) = Tensor::lend(samples, &[2, 3])?;
    let x = to_torch(lent)?;
    let weight = to_torch(Tensor::from_vec(
        vec![1f32, 2.0, 3.0, -1.0, 0.0, 1.0],
        &[2, 3],
    )?)?;
    let bias = to_torch(Tensor::from_vec(vec![0.5f32, -3.0], &[2])?)?;

    let data_ptr = call(python, &x, "data_ptr", &[])?;
    let seen: i64 = python.call("read_int", args![&data_ptr])?.one()?;
    println!("the Vec is at {address:#x}, and torch reads {seen:#x}");
    assert_eq!(seen, address);

    let z = call(
        python,
        &module,
        "nn.functional.linear",
        &[&x, &weight, &bias],
    )?;
    let y = call(python, &z, "relu", &[])?.to_tensor(&Request::new())?;
    let outputs: Vec<f32> = y.host()?.iter().collect();
    println!("relu(linear(x)) = {outputs:?}, of shape {:?}", y.shape());
    assert_eq!(outputs, [14.5, 0.0, 17.5, 2.0]);

    call(python, &x, "square_", &[])?;
    drop(x);
    let samples = loan.reclaim().expect("torch has let go");
    println!("after x.square_() the Vec holds {samples:?}");
    assert_eq!(samples, [1.0, 4.0, 9.0, 0.0, 1.0, 25.0]);
    Ok(())
}
