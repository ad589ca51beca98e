use ndarray::{array, s, Array2};
use tensorspan::{DType, ErrorKind::Refused, Owner, RawBuffer, Result, Tensor};

use crate::assert_fails;

#[test]
fn an_array_keeps_its_address_and_layout() -> Result<()> {
    let whole = || Array2::from_shape_fn((3, 4), |(row, column)| (10 * row + column) as i32);
    for array in [
        whole(),
        whole().reversed_axes(),
        whole().slice_move(s![..;-1, 1..;2]),
        whole().slice_move(s![1..2, ..;-1]),
        whole().slice_move(s![..0, ..]),
    ] {
        let (expected, address) = (array.clone().into_dyn(), array.as_ptr());
        let tensor = Tensor::from_array(array)?;
        assert!(tensor.is_empty() || tensor.data_ptr().cast_const().cast() == address);
        assert_eq!(tensor.to_array::<i32>()?, expected);
        // SAFETY: nothing writes the tensor.
        assert_eq!(unsafe { tensor.host::<i32>()?.as_array() }?, expected);
    }
    Ok(())
}

#[test]
fn a_lent_array_comes_back_with_what_was_written() -> Result<()> {
    let (tensor, loan) = Tensor::lend_array(array![[1.0, 2.0], [3.0, 4.0]].reversed_axes())?;
    let mut view = tensor.host::<f64>()?;
    // SAFETY: nothing else uses the tensor meanwhile.
    unsafe { view.as_mut_array() }?[[0, 1]] = 30.0;
    drop((tensor, view));
    assert_eq!(loan.reclaim().unwrap(), array![[1.0, 30.0], [2.0, 4.0]]);
    Ok(())
}

#[test]
fn overlapping_items_give_no_mutable_view() -> Result<()> {
    for strides in [[0, 1], [1, 1], [2, 1]] {
        let mut items = vec![0u8; 8];
        let dense = RawBuffer::new(items.as_mut_ptr().cast(), DType::UINT8, &[2, 3]);
        let buffer = RawBuffer {
            strides: Some(&strides),
            ..dense
        };
        // SAFETY: each layout lies within the vector, which nothing else uses.
        unsafe {
            let mut view = Tensor::from_buffer(&buffer, Owner::new(items))?.host::<u8>()?;
            assert_eq!(view.as_array()?.len(), 6);
            assert_fails(view.as_mut_array(), Refused, "overlap");
        }
    }
    Ok(())
}
