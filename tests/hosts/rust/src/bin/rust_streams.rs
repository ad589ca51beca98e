//! Stream order from Rust. The same cases run on the fake driver and on a real GPU.

use std::sync::Arc;

use tensorspan::*;
use tensorspan_checks::{cases, fake_count, launch_copy, new_stream, stall, start_driver};

const COUNT: usize = 1024;

/// Two idle streams, and GPU memory with nothing pending.
struct Scene {
    producer: Stream,
    consumer: Stream,
    sevens: Tensor,
    /// Zeros, for the producer to write.
    data: Tensor,
    /// Zeros, for the consumer's copy of what it sees.
    seen: Tensor,
}

fn filled(value: i32) -> Result<Tensor> {
    let host = Tensor::from_vec(vec![value; COUNT], &[COUNT])?;
    host.copy(&Request::new().device(Device::Cuda(0)))?
        .require(&on(&Stream::host()))
}

fn on(stream: &Stream) -> Request {
    Request::new().stream(stream)
}

impl Scene {
    fn new() -> Result<Self> {
        let scene = Self {
            producer: new_stream(Arc::default()),
            consumer: new_stream(Arc::default()),
            sevens: filled(7)?,
            data: filled(0)?,
            seen: filled(0)?,
        };
        // A stream's first copy may load code, which waits for the whole device.
        for stream in [&scene.producer, &scene.consumer] {
            launch_copy(stream, &scene.data, &scene.seen);
            stream.synchronize()?;
        }
        Ok(scene)
    }

    /// `data` as the producer would lend it, kept by `owner`.
    fn lend(&self, owner: Owner) -> Result<Tensor> {
        let dense = RawBuffer::new(self.data.data_ptr(), DType::INT32, &[COUNT]);
        let buffer = RawBuffer {
            device: Device::Cuda(0),
            ..dense
        };
        // SAFETY: the scene outlives each case's tensors.
        unsafe { Tensor::from_buffer(&buffer, owner.stream(&self.producer)) }
    }

    /// `data`, to which the producer has yet to write sevens.
    fn pending(&self) -> Result<Tensor> {
        stall(&self.producer);
        launch_copy(&self.producer, &self.sevens, &self.data);
        self.lend(Owner::default())
    }

    /// The value that a kernel on `stream` finds in every item.
    fn read_on(&self, stream: &Stream, tensor: &Tensor) -> Result<i32> {
        launch_copy(stream, tensor, &self.seen);
        stream.synchronize()?;
        let items = self.seen.to_vec::<i32>()?;
        assert_eq!(items, [items[0]; COUNT]);
        Ok(items[0])
    }
}

fn the_race_is_real_with_no_order(scene: &Scene) -> Result<()> {
    // SAFETY: the race is the point, and the memory outlives it.
    let tensor = scene
        .pending()?
        .require(&on(&unsafe { Stream::unordered() }))?;
    assert_eq!(scene.read_on(&scene.consumer, &tensor)?, 0);
    Ok(())
}

fn the_consumer_waits_and_the_host_does_not(scene: &Scene) -> Result<()> {
    let tensor = scene.pending()?.require(&on(&scene.consumer))?;
    assert!(!scene.producer.is_idle()?);
    assert_eq!(tensor.stream(), scene.consumer);
    assert_eq!(tensor.data_ptr(), scene.data.data_ptr());
    assert_eq!(scene.read_on(&scene.consumer, &tensor)?, 7);
    Ok(())
}

fn dlpack_is_ordered_on_the_named_stream(scene: &Scene) -> Result<()> {
    let managed = scene.pending()?.to_dlpack(&on(&scene.consumer))?;
    let tensor = Tensor::from_dlpack(managed, Owner::default().stream(&scene.consumer))?;
    assert_eq!(tensor.device(), Device::Cuda(0));
    assert_eq!(scene.read_on(&scene.consumer, &tensor)?, 7);
    Ok(())
}

fn cai_3_names_the_stream_and_cai_2_waits(scene: &Scene) -> Result<()> {
    let tensor = scene.pending()?;
    let cai = tensor.to_cai(3)?;
    assert_eq!((&*cai.typestr, cai.shape), ("<i4", &[COUNT][..]));
    assert_eq!(
        cai.stream,
        CaiStream::Number(scene.producer.to_cuda()? as u64)
    );
    // SAFETY: the owner keeps the memory and its stream.
    let back = unsafe { Tensor::from_cai(&cai, Owner::new(tensor.clone())) }?;
    assert_eq!(
        (back.device(), back.stream()),
        (Device::Cuda(0), tensor.stream())
    );
    assert!(!scene.producer.is_idle()?);

    assert_eq!(back.to_cai(2)?.stream, CaiStream::Absent);
    assert_eq!(scene.read_on(&scene.consumer, &back)?, 7);
    Ok(())
}

fn a_copy_to_the_host_waits(scene: &Scene) -> Result<()> {
    let tensor = scene.pending()?;
    assert_eq!(Device::of(tensor.data_ptr())?, Device::Cuda(0));
    assert_eq!(tensor.host::<i32>().unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(tensor.to_vec::<i32>()?, [7; COUNT]);
    Ok(())
}

fn a_host_view_of_pinned_memory_waits(scene: &Scene) -> Result<()> {
    let request = on(&scene.producer).device(Device::Pinned);
    let pinned = Tensor::empty(&[COUNT], DType::INT32, &request)?;
    pinned.copy_from_slice(&[0; COUNT])?;
    stall(&scene.producer);
    launch_copy(&scene.producer, &scene.sevens, &pinned);
    assert!(pinned.host::<i32>()?.iter().eq([7; COUNT]));
    Ok(())
}

fn the_owner_outlives_a_slow_reader(scene: &Scene) -> Result<()> {
    let owner = Arc::new(());
    let tensor = scene
        .lend(Owner::new(owner.clone()))?
        .require(&on(&scene.consumer))?;
    stall(&scene.consumer);
    launch_copy(&scene.consumer, &tensor, &scene.seen);
    drop(tensor);
    assert_eq!((collect(), Arc::strong_count(&owner)), (1, 2));
    assert_eq!((collect_all(), Arc::strong_count(&owner)), (0, 1));
    Ok(())
}

fn the_owner_outlives_a_recorded_stream(scene: &Scene) -> Result<()> {
    let owner = Arc::new(());
    let tensor = scene.lend(Owner::new(owner.clone()))?;
    tensor.record_stream(&scene.consumer)?;
    stall(&scene.consumer);
    launch_copy(&scene.consumer, &tensor, &scene.seen);
    drop(tensor);
    assert_eq!((collect(), Arc::strong_count(&owner)), (1, 2));
    assert_eq!((collect_all(), Arc::strong_count(&owner)), (0, 1));
    Ok(())
}

fn closing_orders_the_producer_after_the_consumer(scene: &Scene) -> Result<()> {
    let tensor = scene
        .lend(Owner::default())?
        .require(&on(&scene.consumer))?;
    stall(&scene.consumer);
    launch_copy(&scene.consumer, &scene.sevens, &tensor);
    tensor.close()?;
    assert_eq!(scene.read_on(&scene.producer, &scene.data)?, 7);
    Ok(())
}

fn a_tensor_keeps_its_stream_alive(scene: &Scene) -> Result<()> {
    let token = Arc::new(());
    let tensor = scene.pending()?.require(&on(&new_stream(token.clone())))?;
    assert_eq!(scene.read_on(&tensor.stream(), &tensor)?, 7);
    assert_eq!(Arc::strong_count(&token), 2);
    drop(tensor);
    assert_eq!((collect_all(), Arc::strong_count(&token)), (0, 1));
    Ok(())
}

fn streams_are_queried_and_ordered_through_libffi(scene: &Scene) -> Result<()> {
    let call = |name, arguments: &[Arg<'_>]| {
        // SAFETY: no argument is a raw pointer, stream or descriptor.
        unsafe { Function::core(name)?.call_unchecked(arguments) }
    };
    let idle = |stream| call("tspan_stream_query", args![0, stream])?.one::<i64>();
    let tensor = scene.pending()?;
    assert_eq!((idle(&scene.producer)?, idle(&scene.consumer)?), (0, 1));
    call(
        "tspan_stream_wait",
        args![0, &scene.consumer, 0, &scene.producer],
    )?;
    assert_eq!(scene.read_on(&scene.consumer, &tensor)?, 7);
    call("tspan_stream_synchronize", args![0, &scene.producer])?;
    assert_eq!(idle(&scene.producer)?, 1);
    Ok(())
}

fn one_stream_waits_for_another(scene: &Scene) -> Result<()> {
    let tensor = scene.pending()?;
    Stream::legacy(0).wait(&scene.producer)?;
    assert_eq!(scene.read_on(&Stream::legacy(0), &tensor)?, 7);
    Ok(())
}

fn non_blocking_copies_and_sends_do_not_wait(scene: &Scene) -> Result<()> {
    let (sender, receiver) = Channel::pair()?;
    let pinned = Request::new().device(Device::Pinned).non_blocking();
    let hand_on = |tensor: Tensor| {
        let batch = tree!({"x": tensor});
        sender.send_tree_with(&batch, b"", &SendOptions::new().non_blocking())?;
        batch.copy(&pinned)
    };
    hand_on(scene.lend(Owner::default())?)?; // this one may wait, to allocate
    sender.flush(None)?;
    drop(receiver.recv()?);
    collect_all();

    let downloaded = hand_on(scene.pending()?)?;
    // The sending thread waits for the snapshot, which on the fake driver runs it at once.
    assert!(fake_count(c"calls").is_some() || !scene.producer.is_idle()?);
    assert_eq!(downloaded["x"].to_tensor()?.to_vec::<i32>()?, [7; COUNT]);
    sender.flush(None)?;
    assert_eq!(
        receiver.recv()?.into_tree()["x"]
            .to_tensor()?
            .to_vec::<i32>()?,
        [7; COUNT]
    );
    Ok(())
}

fn a_non_blocking_upload_does_not_wait(scene: &Scene) -> Result<()> {
    let options = CopyOptions::new().non_blocking();
    let upload = |to: &Tensor| {
        Tensor::with_slice(&[9; COUNT], &[COUNT], |from| {
            from.copy_into_with(to, &options)
        })
    };
    upload(&scene.seen)?; // this one may wait, to allocate
    let tensor = scene.pending()?;
    upload(&tensor)?;
    assert!(!scene.producer.is_idle()?);
    assert_eq!(scene.read_on(&scene.producer, &tensor)?, 9);
    Ok(())
}

fn main() -> Result<()> {
    start_driver();
    for (name, case) in cases![
        Scene:
        the_consumer_waits_and_the_host_does_not,
        dlpack_is_ordered_on_the_named_stream,
        cai_3_names_the_stream_and_cai_2_waits,
        a_copy_to_the_host_waits,
        a_host_view_of_pinned_memory_waits,
        the_owner_outlives_a_slow_reader,
        the_owner_outlives_a_recorded_stream,
        closing_orders_the_producer_after_the_consumer,
        a_tensor_keeps_its_stream_alive,
        streams_are_queried_and_ordered_through_libffi,
        one_stream_waits_for_another,
        non_blocking_copies_and_sends_do_not_wait,
        a_non_blocking_upload_does_not_wait,
        the_race_is_real_with_no_order,
    ] {
        println!("{name}");
        let scene = Scene::new()?;
        case(&scene)?;
        scene.producer.synchronize()?;
        scene.consumer.synchronize()?;
        collect_all();
        drop(scene);
        assert_eq!(collect_all(), 0);
        assert_eq!(fake_count(c"misuses").unwrap_or(0), 0);
    }
    Ok(())
}
