//! Lends Rust's own memory to torch, which runs a small layer on it and changes it in place.
//!
//! `TENSORSPAN_PYTHON` names the interpreter of an environment that has torch.

use tensorspan::{py, Python, Result, Tensor};

fn main() -> Result<()> {
    let torch = Python::start()?.import("torch")?;
    let weight = Tensor::from_vec(vec![1f32, 2.0, 3.0, -1.0, 0.0, 1.0], &[2, 3])?;
    let bias = Tensor::from_vec(vec![0.5f32, -3.0], &[2])?;

    let mut samples = [1f32, 2.0, 3.0, 0.0, 1.0, 5.0];
    let address = samples.as_ptr() as i64;
    let y: Tensor = Tensor::with_slice_mut(&mut samples, &[2, 3], |lent| {
        let x = py!(torch.as_tensor(lent))?;
        let seen: i64 = py!(x.data_ptr())?.extract()?;
        println!("the array is at {address:#x}, and torch reads {seen:#x}");
        assert_eq!(seen, address);

        let z = py!(torch.nn.functional.linear(&x, &weight, bias = &bias))?;
        py!(x.square_())?;
        py!(z.relu())?.extract()
    })?;

    let outputs: Vec<f32> = y.to_vec()?;
    println!("relu(linear(x)) = {outputs:?}, of shape {:?}", y.shape());
    assert_eq!(outputs, [14.5, 0.0, 17.5, 2.0]);
    println!("after x.square_() the array holds {samples:?}");
    assert_eq!(samples, [1.0, 4.0, 9.0, 0.0, 1.0, 25.0]);
    Ok(())
}
