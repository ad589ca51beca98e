//! DLPack against another implementation, the `dlpark` crate.

use std::{error::Error, sync::Arc};

use dlpark::{allocation::dynamic::Initialized, ffi, DlpackFlags, TryFromDlpack};
use ndarray::{array, ArrayViewD};
use tensorspan::{Dlpack, ErrorKind::Refused, LegacyDlpack, Owner, Request, Tensor};

use crate::assert_fails;

type Outcome = Result<(), Box<dyn Error>>;

#[test]
fn dlpark_reads_an_export_and_its_drop_ends_the_loan() -> Outcome {
    let (tensor, loan) = Tensor::lend_array(array![[1i32, 2, 3], [4, 5, 6]].reversed_axes())?;
    let (address, exported) = (tensor.data_ptr(), tensor.to_dlpack(&Request::new())?);
    drop(tensor);
    // SAFETY: the struct is handed over, and nothing writes its memory.
    let theirs = unsafe { dlpark::versioned::Dlpack::from_raw(exported.into_raw().cast()) }?;
    // SAFETY: likewise.
    let view = unsafe { ArrayViewD::<i32>::try_from_dlpack(&theirs, ()) }?;
    assert_eq!(view, array![[1, 4], [2, 5], [3, 6]].into_dyn());
    assert_eq!(view.as_ptr(), address.cast_const().cast());

    let loan = loan.reclaim().unwrap_err();
    drop(theirs);
    assert!(loan.reclaim().is_ok());
    Ok(())
}

#[test]
fn dlpark_sees_the_read_only_flag() -> Outcome {
    let exported = Tensor::from_shared(Arc::new([7u8]), &[1])?.to_dlpack(&Request::new())?;
    // SAFETY: the struct is handed over.
    let theirs = unsafe { dlpark::versioned::Dlpack::from_raw(exported.into_raw().cast()) }?;
    assert!(theirs.flags().contains(DlpackFlags::READ_ONLY));
    Ok(())
}

#[test]
fn an_export_of_dlpark_is_imported() -> Outcome {
    let array = Box::new(array![[1f64, 2.0, 3.0], [4.0, 5.0, 6.0]].reversed_axes());
    let address = array.as_ptr();
    let theirs: Initialized<ffi::DLManagedTensorVersioned> = array.try_into()?;
    // SAFETY: dlpark has described the array, and hands the struct over.
    let managed = unsafe { Dlpack::from_raw(theirs.finish().into_raw().cast()) }.unwrap();
    let tensor = Tensor::from_dlpack(managed, Owner::default())?;
    assert_eq!(tensor.data_ptr().cast_const().cast(), address);
    assert_eq!(tensor.strides(), [8, 24]);
    assert_eq!(tensor.to_vec::<f64>()?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    Ok(())
}

#[test]
fn the_legacy_struct_goes_through_dlpark_and_back() -> Outcome {
    let (tensor, loan) = Tensor::lend(vec![1u16, 2, 3], &[3])?;
    let exported = tensor.to_legacy_dlpack(&Request::new())?;
    // SAFETY: the struct is handed over each time, and nothing writes its memory.
    let managed = unsafe {
        let theirs = dlpark::legacy::Dlpack::from_raw(exported.into_raw().cast())?;
        assert_eq!(theirs.validate()?.cpu_slice::<u16>()?, [1, 2, 3]);
        LegacyDlpack::from_raw(theirs.into_raw().cast()).unwrap()
    };
    let back = Tensor::from_legacy_dlpack(managed, Owner::default())?;
    assert_eq!(back.data_ptr(), tensor.data_ptr());
    drop((tensor, back));
    assert!(loan.reclaim().is_ok());
    Ok(())
}

#[test]
fn a_refused_struct_is_deleted() -> Outcome {
    let (tensor, loan) = Tensor::lend(vec![0u8], &[1])?;
    let exported = tensor.to_dlpack(&Request::new())?;
    drop(tensor);
    // SAFETY: the struct is ours.
    unsafe { (*exported.as_raw()).version.major = 2 };
    assert_fails(
        Tensor::from_dlpack(exported, Owner::default()),
        Refused,
        "2",
    );
    assert!(loan.reclaim().is_ok());
    Ok(())
}
