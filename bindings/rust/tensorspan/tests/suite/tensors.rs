use std::{io, sync::Arc};

use half::{bf16, f16};
use tensorspan::ErrorKind::{Invalid, NoMemory, Refused};
use tensorspan::*;

use crate::{assert_fails, counting};

/// A view of `items` that starts `offset` bytes in.
fn strided<T: Element>(
    mut items: Vec<T>,
    offset: usize,
    shape: &[usize],
    strides: &[isize],
) -> Tensor {
    let data = items.as_mut_ptr().wrapping_byte_add(offset).cast();
    let buffer = RawBuffer {
        strides: Some(strides),
        ..RawBuffer::new(data, T::DTYPE, shape)
    };
    // SAFETY: each caller's layout lies within its vector.
    unsafe { Tensor::from_buffer(&buffer, Owner::new(items)) }.unwrap()
}

#[test]
fn a_vector_is_described_at_its_own_address() -> Result<()> {
    let items = vec![1i16, 2, 3, 4, 5, 6];
    let address = items.as_ptr();
    let tensor = Tensor::from_vec(items, &[2, 3])?;
    assert_eq!(tensor.data_ptr().cast_const().cast(), address);
    assert_eq!(
        (tensor.shape(), tensor.strides()),
        (&[2, 3][..], &[6, 2][..])
    );
    assert_eq!((tensor.ndim(), tensor.len(), tensor.nbytes()), (2, 6, 12));
    assert_eq!(
        (tensor.dtype(), tensor.device()),
        (DType::INT16, Device::Cpu)
    );
    assert_eq!(tensor.stream(), Stream::host());
    assert!(tensor.is_row_major() && !tensor.is_readonly() && !tensor.is_shared());
    assert!(format!("{tensor:?}").contains("shape: [2, 3], strides: [6, 2], dtype: int16"));
    Ok(())
}

#[test]
fn every_element_type_keeps_its_name_and_value() {
    #[track_caller]
    fn check<T: Element + PartialEq + std::fmt::Debug>(name: &str, first: T, second: T) {
        assert_eq!(T::DTYPE.to_string(), name);
        assert_eq!(name.parse(), Ok(T::DTYPE));
        assert_eq!(T::DTYPE.size(), std::mem::size_of::<T>());
        let tensor = Tensor::from_vec(vec![first; 2], &[2]).unwrap();
        let view = tensor.host::<T>().unwrap();
        view.set(&[1], second).unwrap();
        assert_eq!(view.get(&[1]), Some(second));
        assert_eq!(tensor.to_vec::<T>().unwrap(), [first, second]);
    }
    fn complex<T>(re: T, im: T) -> Complex<T> {
        Complex { re, im }
    }
    check("bool", false, true);
    check("int8", i8::MIN, i8::MAX);
    check("int16", i16::MIN, i16::MAX);
    check("int32", i32::MIN, i32::MAX);
    check("int64", i64::MIN, i64::MAX);
    check("uint8", 1, u8::MAX);
    check("uint16", 1, u16::MAX);
    check("uint32", 1, u32::MAX);
    check("uint64", 1, u64::MAX);
    check("float16", f16::MIN, f16::PI);
    check("bfloat16", bf16::MIN, bf16::PI);
    check("float32", f32::MIN, 0.1);
    check("float64", f64::MIN, 0.1);
    check(
        "complex32",
        complex(f16::ONE, f16::E),
        complex(f16::PI, f16::MIN),
    );
    check("complex64", complex(1f32, 2.0), complex(3.0, 4.0));
    check("complex128", complex(1f64, 2.0), complex(3.0, 4.0));
}

#[test]
fn a_foreign_bool_may_be_any_byte() -> Result<()> {
    let mut bytes = vec![0u8, 1, 2, 255];
    let buffer = RawBuffer::new(bytes.as_mut_ptr().cast(), DType::BOOL, &[4]);
    // SAFETY: the vector fits the shape.
    let tensor = unsafe { Tensor::from_buffer(&buffer, Owner::new(bytes)) }?;
    assert!(tensor.host::<bool>()?.iter().map(u8::from).eq([0, 1, 1, 1]));
    assert!(tensor
        .to_vec::<bool>()?
        .into_iter()
        .map(u8::from)
        .eq([0, 1, 1, 1]));
    Ok(())
}

#[test]
fn any_layout_reads_in_row_major_order() -> Result<()> {
    let items = || (0..6).collect::<Vec<i32>>();
    for (tensor, expected) in [
        (
            strided(items(), 0, &[3, 2], &[4, 12]),
            &[0, 3, 1, 4, 2, 5][..],
        ),
        (
            strided(items(), 20, &[2, 3], &[-12, -4]),
            &[5, 4, 3, 2, 1, 0],
        ),
        (strided(items(), 4, &[2, 1, 2], &[0, 400, 8]), &[1, 3, 1, 3]),
        (strided(items(), 8, &[], &[]), &[2]),
        (strided(items(), 0, &[3, 0], &[4, 12]), &[]),
    ] {
        let view = tensor.host::<i32>()?;
        assert_eq!(view.iter().len(), expected.len());
        assert_eq!(view.iter().collect::<Vec<_>>(), expected);
        assert_eq!(tensor.to_vec::<i32>()?, expected);
    }
    Ok(())
}

#[test]
fn host_access_is_checked() -> Result<()> {
    let view = counting(&[2, 3]).host::<f32>()?;
    assert_eq!(view.get(&[1, 2]), Some(5.0));
    for outside in [&[2, 0][..], &[0, 3], &[0], &[0, 0, 0], &[usize::MAX, 0]] {
        assert_eq!(view.get(outside), None);
        assert_fails(view.set(outside, 0.0), Invalid, "outside the shape [2, 3]");
    }
    assert_fails(view.tensor().host::<i32>(), Refused, "float32");
    assert_fails(
        strided(vec![0u32; 2], 1, &[1], &[4]).host::<u32>(),
        Refused,
        "align",
    );
    assert_fails(
        strided(vec![0u32; 4], 0, &[2], &[6]).host::<u32>(),
        Refused,
        "stride",
    );
    let gapped = strided(vec![0u32; 4], 0, &[2], &[8]).host::<u32>()?;
    // SAFETY: nothing else holds either tensor.
    unsafe {
        assert_eq!(view.as_slice()?, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        assert_fails(gapped.as_slice(), Refused, "row-major");
    }
    Ok(())
}

#[test]
fn safe_code_cannot_write_what_rust_still_reads() -> Result<()> {
    let items: Arc<[f32]> = Arc::new([1.0, 2.0]);
    let tensor = Tensor::from_shared(items.clone(), &[2])?;
    assert_fails(tensor.host::<f32>()?.set(&[0], 9.0), Refused, "read-only");
    assert_fails(tensor.copy_from_slice(&[9f32, 9.0]), Refused, "read-only");
    assert_fails(
        tensor.to_legacy_dlpack(&Request::new()),
        Refused,
        "read-only",
    );
    assert_fails(
        tensor.require(&Request::new().writable()),
        Refused,
        "read-only",
    );

    let copy = tensor.require(&Request::new().writable().copy(CopyMode::IfNeeded))?;
    copy.copy_from_slice(&[9f32, 9.0])?;
    assert_eq!(*items, [1.0, 2.0]);
    Ok(())
}

#[test]
fn a_request_shares_copies_or_refuses() -> Result<()> {
    let columns = strided(vec![0u8, 1, 2, 3], 0, &[2, 2], &[1, 2]);
    let rows = Request::new().row_major();
    assert_eq!(
        columns.require(&Request::new().dense())?.data_ptr(),
        columns.data_ptr()
    );
    assert_fails(columns.require(&rows), Refused, "copy");

    let copy = columns.require(&rows.copy(CopyMode::IfNeeded))?;
    assert_eq!(copy.strides(), [2, 1]);
    assert_eq!(copy.to_vec::<u8>()?, [0, 2, 1, 3]);
    assert_ne!(copy.copy(&Request::new())?.data_ptr(), copy.data_ptr());
    Ok(())
}

#[test]
fn an_encoding_is_decoded_by_a_copy_and_never_read_in_place() -> Result<()> {
    let mut items = vec![0x0102u16];
    let buffer = RawBuffer::new(items.as_mut_ptr().cast(), DType::UINT16, &[1]);
    // SAFETY: the vector fits the shape.
    let tensor = unsafe { Tensor::from_buffer(&buffer, Owner::new(items).byteswapped()) }?;
    assert!(tensor.is_byteswapped() && !tensor.is_conjugated() && !tensor.is_negated());
    assert_fails(tensor.host::<u16>(), Refused, "byte order");
    assert_eq!(tensor.to_vec::<u16>()?, [0x0201]);
    Ok(())
}

#[test]
fn bad_descriptions_are_errors() {
    let anywhere = Request::new();
    assert_fails(Tensor::from_vec(vec![0u8; 5], &[2, 3]), Invalid, "5 items");
    assert_fails(
        Tensor::from_vec(vec![0u8; 0], &[1 << 32, 1 << 32]),
        Invalid,
        "0 items",
    );
    assert_fails(Tensor::from_vec(vec![0u8; 1], &[1; 65]), Invalid, "64");
    assert_fails(
        Tensor::empty(&[usize::MAX], DType::INT8, &anywhere),
        Invalid,
        "",
    );
    assert_fails(
        counting(&[2]).copy_from_slice(&[0f32; 3]),
        Invalid,
        "3 items",
    );
    assert_fails(
        counting(&[2]).require(&anywhere.alignment(3)),
        Invalid,
        "power of two",
    );
    assert_fails(
        strided(vec![0u8], 0, &[1 << 60], &[0]).to_vec::<u8>(),
        NoMemory,
        "Vec",
    );
    assert_fails("float31".parse::<DType>(), Invalid, "float31");
    assert_fails("cu\0da".parse::<Device>(), Invalid, "NUL");

    let error = io::Error::from(Bridge::open("no_such_bridge").unwrap_err());
    assert_eq!(error.kind(), io::ErrorKind::NotFound);
}

#[test]
fn devices_print_as_they_parse() {
    for name in ["cpu", "pinned", "managed", "cuda", "cuda:1"] {
        assert_eq!(name.parse::<Device>().unwrap().to_string(), name);
    }
}

#[test]
fn the_process_describes_itself() -> Result<()> {
    assert_eq!(version(), env!("CARGO_PKG_VERSION"));
    assert!(Bridge::names().contains(&"ffi_test"));
    assert!(report()?.contains("ffi_test"));
    Setting::Threads.set(3)?;
    assert_eq!(Setting::Threads.get()?, 3);
    Ok(())
}
