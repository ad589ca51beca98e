//! Batches, and trees on a channel.

use std::{thread, time::Duration};

use tensorspan::{tree, Channel, Complex, CopyOptions, DType, ErrorKind::*, Request, Result};
use tensorspan::{SendOptions, Tensor, Tree};

use crate::{assert_fails, counting, items};

fn zeros(shape: &[usize]) -> Tensor {
    Tensor::empty(shape, DType::FLOAT32, &Request::new()).unwrap()
}

fn address(leaf: &Tree) -> usize {
    leaf.to_tensor().unwrap().data_ptr() as usize
}

#[test]
fn a_copy_keeps_structure_and_ties_and_converts_one_kind() -> Result<()> {
    let (weight, ids) = (counting(&[2, 3]), Tensor::from_vec(vec![4i64], &[1])?);
    let state = tree!({"in": &weight, "out": [&weight, None], "ids": (&ids, "label"), 7: -1.5});
    let copy = state.copy(&Request::new().convert(DType::FLOAT64))?;
    assert_eq!(
        copy["in"].to_tensor()?.to_vec::<f64>()?,
        [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]
    );
    assert_eq!(address(&copy["in"]), address(&copy["out"][0]));
    assert_eq!(copy["ids"][0].to_tensor()?.to_vec::<i64>()?, [4]);
    assert_ne!(address(&copy["ids"][0]), address(&state["ids"][0]));
    assert_eq!(String::try_from(&copy["ids"][1])?, "label");
    assert!(matches!(
        (&copy["ids"], &copy["out"][1]),
        (Tree::Tuple(_), Tree::None)
    ));
    assert_eq!(
        address(&state.require(&Request::new())?["in"]),
        address(&state["in"])
    );
    Ok(())
}

#[test]
fn errors_name_the_path() -> Result<()> {
    let batch = tree!({"a": counting(&[2]), "b": [1, counting(&[2, 2]).permute(&[1, 0])?]});
    assert_fails(
        batch.require(&Request::new().row_major()),
        Refused,
        "['b'][1]: ",
    );
    assert_fails(
        tree!([1, "x"]).copy(&Request::new()),
        NotATensor,
        "no tensor",
    );
    let deep = (0..65).fold(Tree::from(counting(&[1])), |inner, _| tree!([inner]));
    assert_fails(deep.copy(&Request::new()), Invalid, "more than 64 deep");
    deep[0].copy(&Request::new()).map(drop)
}

#[test]
fn copy_into_matches_keys_and_checks_all_first() -> Result<()> {
    let source = tree!({"a": counting(&[2]), "b": [counting(&[3])], "step": 1});
    let (a, b) = (zeros(&[2]), zeros(&[3]));
    let copy = |destination| source.copy_into(&destination, &CopyOptions::new());
    assert_fails(
        copy(tree!({"a": &a, "b": [zeros(&[4])]})),
        Invalid,
        "['b'][0]: ",
    );
    assert_fails(
        copy(tree!({"a": &a})),
        Invalid,
        "['b'][0]: the destination has no",
    );
    assert_fails(
        copy(tree!({"a": &a, "b": [&b, &b]})),
        Invalid,
        "['b'][1]: the source has no",
    );
    assert_eq!(items(&a), [0.0, 0.0]);
    copy(tree!({"b": [&b], "a": &a}))?;
    assert_eq!(
        (items(&a), items(&b)),
        (vec![0.0, 1.0], vec![0.0, 1.0, 2.0])
    );
    Ok(())
}

#[test]
fn every_kind_of_leaf_crosses_a_channel() -> Result<()> {
    let plain = tree!({
        "numbers": [true, -3, u64::MAX, 0.5, Complex { re: 1.0, im: -2.0 }],
        (1, "key"): ("a\0é", b"\xff", Tree::None),
        "empty": [[], {}],
    });
    let weight = counting(&[3]);
    let (sender, receiver) = Channel::pair()?;
    sender.send_tree(&tree!([&plain, &weight, &weight]), b"meta")?;
    let message = receiver.recv()?;
    assert_eq!(message.meta, b"meta");
    let arrived = message.into_tree();
    assert_eq!(format!("{:?}", arrived[0]), format!("{plain:?}"));
    assert_eq!(items(&arrived[1].to_tensor()?), [0.0, 1.0, 2.0]);
    assert_eq!(address(&arrived[1]), address(&arrived[2]));

    sender.send(&[weight.clone(), counting(&[1])], b"")?;
    assert_eq!(
        Vec::<Tensor>::try_from(&receiver.recv()?.into_tree())?.len(),
        2
    );
    sender.send_tree_with(&tree!(&weight), b"", &SendOptions::new().non_blocking())?;
    sender.flush(None)?;
    assert_eq!(receiver.recv()?.into_tree().to_tensor()?.shape(), [3]);
    assert_fails(
        sender.send_tree(&tree!({"n": Tree::BigInt("x".into())}), b""),
        Invalid,
        "['n']",
    );
    sender.room_fd().map(drop)
}

#[test]
fn a_large_tree_is_handled() -> Result<()> {
    let all = counting(&[20_000]);
    let leaf = |at| (format!("layer{at}"), all.select(0, at).unwrap());
    let source = Tree::dict((0..20_000).map(leaf));
    let copy = source.copy(&Request::new())?;
    all.copy_from_slice(&[0f32; 20_000])?;
    copy.copy_into(&source, &CopyOptions::new())?;
    assert!(items(&all) == items(&counting(&[20_000])));
    Ok(())
}

#[test]
fn a_push_fills_the_peers_tensors_by_name() -> Result<()> {
    let (trainer, server) = Channel::pair()?;
    let weights = tree!({"encoder": [{"weight": counting(&[3000])}], "bias": counting(&[2])});
    let (weight, bias) = (zeros(&[3000]), zeros(&[2]));
    let update = |destination: Tree| {
        thread::scope(|scope| {
            let pusher = scope.spawn(|| trainer.push_with(&weights, 4096, None));
            (server.pull(&destination, None), pusher.join().unwrap())
        })
    };
    let (pulled, pushed) = update(tree!({"bias": &bias, "encoder.0.weight": zeros(&[1])}));
    assert_fails(pulled, Invalid, "encoder.0.weight");
    assert_fails(pushed, Invalid, "encoder.0.weight");
    assert_eq!(items(&bias), [0.0, 0.0]);

    let (pulled, pushed) = update(tree!({"bias": &bias, "encoder.0.weight": &weight}));
    pulled.and(pushed)?;
    assert_eq!(
        (items(&weight), items(&bias)),
        (items(&counting(&[3000])), vec![0.0, 1.0])
    );
    assert_fails(trainer.push(&weights, Some(Duration::ZERO)), Timeout, "");
    Ok(())
}
