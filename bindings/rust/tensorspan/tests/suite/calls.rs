//! Calls through libffi, of the core and of a bridge that this crate has never heard of.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};
use std::thread;

use tensorspan::ErrorKind::{Framework, Invalid, NotFound, Refused, Timeout};
use tensorspan::*;

use crate::{assert_fails, counting, test_bridge};

#[test]
fn numbers_text_and_lists_cross_unchanged() -> Result<()> {
    let (bridge, _turn) = test_bridge();
    let integer = |name, arguments: &[Arg<'_>]| bridge.call(name, arguments)?.one::<i64>();
    assert_eq!(integer("subtract", args![2, 5])?, -3);
    assert_eq!(integer("invert_i64", args![i64::MIN])?, i64::MAX);
    assert_eq!(integer("text_length", args!["größe"])?, 7);
    assert_eq!(integer("text_length", args![Arg::Null])?, -1);
    assert_eq!(integer("total_length", args![["a", "bc", ""]])?, 3);
    assert_eq!(integer("byte_sum", args![&[1u8, 0, 255][..]])?, 256);
    assert_eq!(integer("byte_sum", args!["a\0"])?, 97);
    assert_eq!(integer("item_size", args![DType::COMPLEX128])?, 16);
    assert_eq!(
        bridge.call("invert_u64", args![0u64])?.one::<u64>()?,
        u64::MAX
    );
    assert_eq!(
        bridge.call("dot", args![[1, 2], [0.5, 4]])?.one::<f64>()?,
        8.5
    );
    assert_eq!(bridge.call("parity", args![3])?.one::<String>()?, "odd");
    assert_eq!(
        bridge.call("parity", args![0])?.one::<Option<String>>()?,
        None
    );

    let digits = bridge.call("digits", args![1, 2, 3, 4, 5, 6, 7, 8, 9, 0])?;
    assert_eq!(digits.one::<f64>()?, 1234567890.0);
    let division = bridge.call("divide", args![17, 5])?.into_vec();
    assert!(matches!(division[..], [Value::Int(3), Value::Int(2)]));
    let mut bytes = [0u8; 3];
    bridge.call("fill_bytes", args![&mut bytes[..2], 7])?;
    assert_eq!(bytes, [7, 7, 0]);
    Ok(())
}

#[test]
fn tensors_and_objects_cross_with_no_copy() -> Result<()> {
    let (bridge, _turn) = test_bridge();
    let (ours, theirs) = (
        counting(&[2, 2]),
        bridge.call("iota", args![3])?.one::<Tensor>()?,
    );
    assert_eq!(theirs.to_vec::<f32>()?, [0.0, 1.0, 2.0]);
    assert_eq!(
        bridge
            .call("total", args![[&ours, &theirs]])?
            .one::<f64>()?,
        9.0
    );
    assert_eq!(
        bridge
            .call("address_of", args![&ours])?
            .one::<*mut c_void>()?,
        ours.data_ptr()
    );

    let object: Object = bridge.call("hold", args![&ours])?.one()?;
    assert_eq!(object.bridge(), bridge);
    assert_eq!(
        bridge.call("object_total", args![&object])?.one::<f64>()?,
        6.0
    );
    assert_eq!(
        object.to_tensor(&Request::new())?.data_ptr(),
        ours.data_ptr()
    );
    object.close();
    assert_eq!(bridge.call("live_objects", args![])?.one::<i64>()?, 0);
    Ok(())
}

#[test]
fn functions_are_listed_with_their_signatures() -> Result<()> {
    let (bridge, _turn) = test_bridge();
    let first = bridge.functions()?[0];
    assert_eq!(format!("{first:?}"), "subtract: i32(i32 left, i32 right)");
    assert_eq!(first.summary(), "left - right");
    assert!(Function::all_core()?
        .iter()
        .any(|function| function.name() == "tspan_stream_query"));
    Ok(())
}

#[test]
fn the_core_converts_by_name() -> Result<()> {
    let call = |name, arguments: &[Arg<'_>]| {
        // SAFETY: each pointer is null or a struct that the core has just made.
        unsafe { Function::core(name)?.call_unchecked(arguments) }
    };
    let (tensor, loan) = Tensor::lend(vec![1u8, 2], &[2])?;
    let managed = call("tspan_tensor_to_dlpack", args![&tensor, Arg::Null])?.one()?;
    let back: Tensor = call(
        "tspan_tensor_from_dlpack",
        args![Arg::Pointer(managed), Arg::Null],
    )?
    .one()?;
    assert_eq!(back.data_ptr(), tensor.data_ptr());
    assert_eq!(
        call("tspan_stream_query", args![0, &back.stream()])?.one::<i64>()?,
        1
    );

    // A function that takes a tensor is given a reference of its own.
    call("tspan_tensor_release", args![&back])?;
    drop(tensor);
    let loan = loan.reclaim().unwrap_err();
    drop(back);
    assert!(loan.reclaim().is_ok());
    Ok(())
}

#[test]
fn a_wrong_call_is_an_error() {
    let (bridge, _turn) = test_bridge();
    assert_fails(
        bridge.call("no_such_function", args![]),
        NotFound,
        "no_such_function",
    );
    assert_fails(Function::core("tspan_nothing"), NotFound, "tspan_nothing");
    assert_fails(bridge.call("subtract", args![1]), Invalid, "subtract");
    assert_fails(bridge.call("subtract", args![1, 2, 3]), Invalid, "subtract");
    assert_fails(bridge.call("subtract", args![1, "two"]), Invalid, "right");
    assert_fails(
        bridge.call("subtract", args![1i64 << 31, 0]),
        Invalid,
        "left",
    );
    assert_fails(bridge.call("subtract", args![[1], 0]), Invalid, "left");
    assert_fails(
        bridge.call("address_of", args![Arg::Null]),
        Invalid,
        "tensor",
    );
    assert_fails(bridge.call("text_length", args!["a\0b"]), Invalid, "NUL");
    assert_fails(
        bridge.call("fill_bytes", args![&[0u8][..], 1]),
        Invalid,
        "bytes",
    );
    assert_fails(
        bridge.call("divide", args![1, 0]),
        Refused,
        "must be positive",
    );
    assert_fails(
        bridge.call("parity", args![1]).unwrap().one::<i64>(),
        Invalid,
        "odd",
    );
    assert_fails(
        bridge.call("divide", args![1, 1]).unwrap().one::<i64>(),
        Invalid,
        "2",
    );
}

#[test]
fn a_safe_call_refuses_what_cannot_be_checked() -> Result<()> {
    let (bridge, _turn) = test_bridge();
    let object = bridge.export(&counting(&[1]), &Request::new())?;
    for result in [
        bridge.call("set_stream", args![0x1000]),
        bridge.call("release_on_thread", args![&object]),
        Function::core("tspan_channel_adopt")?.call(args![0, Arg::Null]),
    ] {
        assert_fails(result, Refused, "call_unchecked");
    }
    Ok(())
}

#[test]
fn closures_serve_as_callbacks_on_any_thread() -> Result<()> {
    let (bridge, _turn) = test_bridge();
    let append = |values: Vec<Value>| match values[..] {
        [Value::Int(so_far), Value::Int(item)] => Ok(vec![Value::Int(10 * so_far + item)]),
        _ => panic!("{values:?}"),
    };
    assert_eq!(
        bridge
            .call("fold", args![[1, 2, 3], Arg::Callback(&append)])?
            .one::<i64>()?,
        123
    );

    let (items, kept) = (Arc::<[f32]>::from([2.5]), Mutex::new(None));
    let keep = |mut values: Vec<Value>| {
        *kept.lock().unwrap() = Some(values.remove(1).get::<Tensor>()?);
        Ok(vec![Value::Float(0.5)])
    };
    let tensor = Tensor::from_shared(items.clone(), &[1])?;
    assert_eq!(
        bridge
            .call("visit", args![&tensor, Arg::Callback(&keep)])?
            .one::<f64>()?,
        0.5
    );
    drop(tensor);
    assert_eq!(Arc::strong_count(&items), 2);
    drop(kept);
    assert_eq!(Arc::strong_count(&items), 1);

    let caller = Mutex::new(thread::current().id());
    let note = |_| {
        *caller.lock().unwrap() = thread::current().id();
        Ok(vec![])
    };
    bridge.call("call_on_thread", args![Arg::Callback(&note)])?;
    assert_ne!(*caller.lock().unwrap(), thread::current().id());
    Ok(())
}

#[test]
fn a_failing_callback_fails_the_call() {
    let (bridge, _turn) = test_bridge();
    let fold = |step: &Callback<'_>| bridge.call("fold", args![[1], Arg::Callback(step)]);
    assert_fails(
        fold(&|_| Err(Error::new(Timeout, "too slow"))),
        Timeout,
        "too slow",
    );
    assert_fails(fold(&|_| panic!("on purpose")), Framework, "panicked");
    assert_fails(fold(&|_| Ok(vec![])), Invalid, "0 results");
    assert_fails(fold(&|_| Ok(vec![Value::Float(0.5)])), Invalid, "");
}
