//! Views, LoD, layouts, conversion, and the advice of refusals.

use tensorspan::{
    Channel, CopyMode, CopyOptions, DType, ErrorKind::*, Reason, Request, Result, Tensor,
};

use crate::{assert_fails, counting, items};

#[test]
fn views_share_memory() -> Result<()> {
    let matrix = counting(&[2, 3]);
    assert_eq!(matrix.reshape(&[3, 2])?.shape(), [3, 2]);
    assert_eq!(
        items(&matrix.permute(&[1, 0])?),
        [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]
    );
    assert_eq!(items(&matrix.slice(1, 1..)?), [1.0, 2.0, 4.0, 5.0]);
    assert_eq!(items(&matrix.slice_by(1, ..=2, -2)?), [2.0, 0.0, 5.0, 3.0]);
    assert_eq!(matrix.slice(0, 2..)?.shape(), [0, 3]);
    assert_eq!(matrix.slice_by(0, ..0, -1)?.shape(), [0, 3]);
    assert_eq!(matrix.reinterpret(DType::UINT8)?.shape(), [2, 12]);
    matrix.select(1, 2)?.copy_from_slice(&[-1f32, -2.0])?;
    assert_eq!(items(&matrix), [0.0, 1.0, -1.0, 3.0, 4.0, -2.0]);
    Ok(())
}

#[test]
fn views_stay_inside() {
    let matrix = counting(&[2, 3]);
    assert_fails(matrix.slice(1, 1..4), Invalid, "1..4");
    assert_fails(matrix.slice(1, ..=usize::MAX), Invalid, "no range");
    assert_fails(matrix.slice_by(1, .., 0), Invalid, "step 0");
    assert_fails(matrix.slice(2, ..), Invalid, "no axis 2");
    assert_fails(matrix.select(0, usize::MAX), Invalid, "");
    assert_fails(matrix.reshape(&[usize::MAX]), Invalid, "");
    assert_fails(matrix.permute(&[0, 0]), Invalid, "");
}

#[test]
fn bytes_are_checked_against_their_layout() -> Result<()> {
    let bytes = || (0..8).collect::<Vec<u8>>();
    let odd = Tensor::from_bytes(bytes(), &[4], DType::UINT8, Some(&[2]), 1)?;
    assert_eq!(odd.to_vec::<u8>()?, [1, 3, 5, 7]);
    assert_fails(
        Tensor::from_bytes(bytes(), &[3], DType::INT32, None, 0),
        Invalid,
        "bytes",
    );
    assert_fails(
        Tensor::from_bytes(bytes(), &[2], DType::INT32, None, 1),
        Invalid,
        "bytes",
    );
    assert_fails(
        Tensor::from_bytes(bytes(), &[1], DType::INT32, None, usize::MAX),
        Invalid,
        "",
    );
    assert_fails(
        Tensor::from_bytes(bytes(), &[2], DType::UINT8, Some(&[]), 0),
        Invalid,
        "stride",
    );
    Ok(())
}

#[test]
fn a_lod_survives_a_copy_and_a_channel() -> Result<()> {
    let lod: [&[usize]; 2] = [&[0, 2], &[0, 1, 3]];
    let sequences = counting(&[3, 2]).with_lod(&lod)?;
    let (sender, receiver) = Channel::pair()?;
    sender.send(&[sequences.copy(&Request::new())?], b"")?;
    assert_eq!(receiver.recv()?.tensors[0].lod(), lod);
    assert!(sequences.with_lod(&[])?.lod().is_empty());
    assert_fails(sequences.with_lod(&[&[0, 4]]), Invalid, "");
    Ok(())
}

#[test]
fn a_conversion_allows_its_copy() -> Result<()> {
    let (source, request) = (counting(&[2, 2]), Request::new().convert(DType::INT16));
    assert_eq!(source.require(&request)?.to_vec::<i16>()?, [0, 1, 2, 3]);
    assert_fails(
        source.require(&request.copy(CopyMode::Never)),
        Refused,
        "Request::convert",
    );
    let same = source.require(&Request::new().convert(DType::FLOAT32))?;
    assert_eq!(same.data_ptr(), source.data_ptr());

    let wide = Tensor::from_vec(vec![0f64; 4], &[2, 2])?;
    assert!(source.copy_into(&wide, None).is_err());
    source.copy_into_with(&wide, &CopyOptions::new().convert())?;
    assert_eq!(wide.to_vec::<f64>()?, [0.0, 1.0, 2.0, 3.0]);
    let large = Tensor::from_vec(vec![300i64], &[1])?;
    assert_fails(
        large.copy(&Request::new().convert(DType::UINT8)),
        Invalid,
        "uint8",
    );
    Ok(())
}

#[test]
fn advice_is_in_rusts_words_and_works() -> Result<()> {
    let (matrix, columns) = (counting(&[2, 3]), Request::new().column_major());
    let refusal = matrix.require(&columns).unwrap_err();
    assert_eq!(refusal.reason(), Some(Reason::Strides));
    assert!(refusal
        .to_string()
        .ends_with("; allow a copy with Request::copy(CopyMode::IfNeeded)"));
    assert!(!refusal.to_string().contains("TSPAN"), "{refusal}");
    let columns = matrix.require(&columns.copy(CopyMode::IfNeeded))?;
    assert_eq!(columns.strides(), [4, 8]);

    assert_fails(columns.reshape(&[6]), Refused, "copy it first");
    assert_eq!(
        items(&columns.copy(&Request::new())?.reshape(&[6])?),
        items(&matrix)
    );
    assert_fails(
        matrix.host::<f64>(),
        Refused,
        "Tensor::copy and Request::convert",
    );
    matrix
        .copy(&Request::new().convert(DType::FLOAT64))?
        .host::<f64>()?;

    assert_fails(matrix.to_fd(), Refused, "Tensor::copy and Request::shared");
    matrix.copy(&Request::new().shared())?.to_fd()?;
    let (sender, _receiver) = Channel::pair()?;
    let send = |copy| sender.send_with(std::slice::from_ref(&matrix), b"", copy, None);
    assert_fails(
        send(CopyMode::Never),
        Refused,
        "; send it with CopyMode::IfNeeded",
    );
    send(CopyMode::IfNeeded)
}
