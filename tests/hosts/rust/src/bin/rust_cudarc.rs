//! `rust_cudarc SAXPY_PTX [--torch]`: cudarc's slices and a user's kernel, on the fake driver and on
//! a real GPU. With `--torch`, which needs the real one, they also go to torch and back.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr};
use tensorspan::*;
use tensorspan_checks::{fake_count, launch_copy, new_stream, stall_for};

const COUNT: usize = 1 << 16;
const ROUNDS: usize = 50;
const BUSY_MILLISECONDS: u64 = 50;

/// Two of cudarc's streams, and one of another library's.
struct Scene {
    main: Arc<CudaStream>,
    side: Arc<CudaStream>,
    foreign: Stream,
}

impl Scene {
    fn filled(&self, value: f32) -> Result<CudaSlice<f32>> {
        let slice = self.main.clone_htod(&vec![value; COUNT])?;
        self.main.synchronize()?;
        Ok(slice)
    }

    /// A slice of `main`, to which `side` has yet to write `value`.
    fn pending(&self, value: f32) -> Result<CudaSlice<f32>> {
        // Were the source a slice of `main`, dropping it would order the two streams.
        let source = self.side.clone_htod(&vec![value; COUNT])?;
        let mut slice = self.filled(-1.0)?;
        stall_for(&Stream::from(&self.side), BUSY_MILLISECONDS);
        self.side.memcpy_dtod(&source, &mut slice)?;
        Ok(slice)
    }

    fn foreign_tensor(&self, value: f32) -> Result<Tensor> {
        let upload = Request::new().device(Device::Cuda(0)).stream(&self.foreign);
        Tensor::from_vec(vec![value; COUNT], &[COUNT])?.copy(&upload)
    }

    fn address(&self, slice: &CudaSlice<f32>) -> u64 {
        slice.device_ptr(&self.side).0
    }

    fn read(&self, stream: &Arc<CudaStream>, slice: &CudaSlice<f32>) -> Result<f32> {
        let items = stream.clone_dtoh(slice)?;
        stream.synchronize()?;
        Ok(only_value(&items))
    }

    fn is_busy(&self) -> Result<bool> {
        Ok(!Stream::from(&self.side).is_idle()?)
    }
}

fn only_value(items: &[f32]) -> f32 {
    assert!(items.len() == COUNT && items.iter().all(|&item| item == items[0]));
    items[0]
}

fn a_slice_is_shared_after_cudarcs_work_on_any_stream(scene: &Scene) -> Result<()> {
    let seen = scene.foreign_tensor(0.0)?;
    let slice = scene.pending(7.0)?;
    let address = scene.address(&slice);
    let tensor = Tensor::from_cuda_slice(slice, &[COUNT])?
        .require(&Request::new().stream(&scene.foreign))?;
    launch_copy(&scene.foreign, &tensor, &seen);
    assert_eq!(tensor.data_ptr() as u64, address);
    drop(tensor);
    assert!(scene.is_busy()?);
    assert_eq!(only_value(&seen.to_vec()?), 7.0);
    Ok(())
}

fn every_stream_of_cudarc_waits_for_a_tensor(scene: &Scene) -> Result<()> {
    let (sevens, tensor) = (scene.foreign_tensor(7.0)?, scene.foreign_tensor(0.0)?);
    stall_for(&scene.foreign, BUSY_MILLISECONDS);
    launch_copy(&scene.foreign, &sevens, &tensor);
    let slice = tensor.cuda_slice::<f32>(&scene.main)?;
    assert!(!scene.foreign.is_idle()?);
    assert_eq!(scene.read(&scene.side, &slice)?, 7.0);
    assert_eq!(scene.address(&slice), tensor.data_ptr() as u64);
    drop(slice);
    assert_eq!(
        only_value(&tensor.to_vec()?),
        7.0,
        "cudarc must not free it"
    );
    Ok(())
}

fn the_producer_sees_what_cudarc_wrote(scene: &Scene) -> Result<()> {
    let (tensor, sevens) = (scene.foreign_tensor(0.0)?, scene.filled(7.0)?);
    let mut slice = tensor.cuda_slice::<f32>(&scene.main)?;
    stall_for(&Stream::from(&scene.side), BUSY_MILLISECONDS);
    scene.side.memcpy_dtod(&sevens, &mut slice.as_view_mut()?)?;
    slice.close()?;
    assert!(scene.is_busy()?);
    assert_eq!(only_value(&tensor.to_vec()?), 7.0);
    Ok(())
}

fn a_loan_ends_after_the_borrowers_work(scene: &Scene) -> Result<()> {
    let sevens = scene.foreign_tensor(7.0)?;
    let (lent, loan) = Tensor::lend_cuda_slice(scene.filled(0.0)?, &[COUNT])?;
    let borrowed = lent.require(&Request::new().stream(&scene.foreign))?;
    stall_for(&scene.foreign, BUSY_MILLISECONDS);
    launch_copy(&scene.foreign, &sevens, &borrowed);
    drop((lent, borrowed));
    let loan = loan.reclaim().unwrap_err();
    collect_all();
    assert_eq!(scene.read(&scene.side, &loan.reclaim().unwrap())?, 7.0);
    Ok(())
}

fn a_thread_with_no_context_may_let_go_last(scene: &Scene) -> Result<()> {
    let tensor = Tensor::from_cuda_slice(scene.filled(1.0)?, &[COUNT])?;
    let release = move || {
        drop(tensor);
        cudarc::driver::result::ctx::get_current().map(|context| context.is_some())
    };
    assert!(!std::thread::spawn(release).join().unwrap()?);
    Ok(scene.main.context().check_err()?)
}

fn what_cudarc_cannot_take_is_refused(scene: &Scene) -> Result<()> {
    let reason = |tensor: Tensor| tensor.cuda_slice::<f32>(&scene.main).unwrap_err().reason();
    let tensor = scene.foreign_tensor(0.0)?;
    assert_eq!(reason(tensor.slice_by(0, .., 2)?), Some(Reason::Strides));
    assert_eq!(
        reason(tensor.reinterpret(DType::INT32)?),
        Some(Reason::DType)
    );
    assert_eq!(
        reason(Tensor::from_vec(vec![0f32], &[1])?),
        Some(Reason::Device)
    );
    let misfit = Tensor::from_cuda_slice(scene.filled(0.0)?, &[3]).unwrap_err();
    assert_eq!(misfit.kind(), ErrorKind::Invalid);
    Ok(())
}

fn a_kernel_takes_tensors_of_two_streams(scene: &Scene) -> Result<()> {
    const SIGNATURE: &str = "void(dim n, f32 a, array<f32, n> x, mut array<f32, n> y)";
    let ptx = std::env::args().nth(1).expect("the path of saxpy.ptx");
    // SAFETY: this is its signature, and it loops over `n` on any grid.
    let saxpy = unsafe { load(&ptx)?.kernel("saxpy", SIGNATURE) }?;
    let y = scene.foreign_tensor(1.0)?;
    saxpy.launch([4], [256], args![0.0, &y, &y])?; // the first launch may wait, to load the code
    for round in 1..=3 {
        let x = Tensor::from_cuda_slice(scene.pending(3.0)?, &[COUNT])?;
        saxpy.launch([4], [256], args![2.0, &x, &y])?;
        assert!(scene.is_busy()?);
        assert_eq!(only_value(&y.to_vec()?), 1.0 + 6.0 * round as f32);
    }
    // SAFETY: this is its signature too, and it is given no item to touch.
    unsafe {
        let raw = load(&ptx)?.kernel("saxpy", "void(i64 n, f32 a, ptr x, ptr y)")?;
        let null = Arg::Pointer(std::ptr::null_mut());
        let refusal = raw.launch([1], [1], args![0, 2.0, null, null]).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Refused);
        raw.launch_unchecked([1], [1], args![0, 2.0, null, null])?;
    }
    let short = saxpy.launch([4], [256], args![2.0, &y.slice(0, ..5)?, &y]);
    assert_eq!(short.unwrap_err().kind(), ErrorKind::Invalid);
    Ok(())
}

/// torch works on a stream of its own, which is kept busy too. Round 0 loads its kernels.
fn to_torch_and_back(scene: &Scene) -> Result<()> {
    let torch = Python::start()?.import("torch")?;
    py!(torch.cuda.set_stream(py!(torch.cuda.Stream())?))?;
    let (mut right, mut unwaited) = (0, 0);
    for round in 0..=ROUNDS {
        let slice = scene.pending(round as f32)?;
        let address = scene.address(&slice);
        let x = py!(torch.as_tensor(Tensor::from_cuda_slice(slice, &[COUNT])?))?;
        py!(torch.cuda._sleep(10_000_000))?;
        let y: Tensor = py!(x.mul_(2))?.extract()?;
        let back = y.cuda_slice::<f32>(&scene.main)?;
        drop((x, y));
        let has_not_waited = scene.is_busy()?;
        assert_eq!(scene.address(&back), address);
        let is_right = scene.read(&scene.main, &back)? == 2.0 * round as f32;
        right += usize::from(round > 0 && is_right);
        unwaited += usize::from(round > 0 && has_not_waited);
    }
    println!("right {right} times of {ROUNDS}, and {unwaited} times with no host wait");
    assert_eq!((right, unwaited), (ROUNDS, ROUNDS));
    Ok(())
}

fn main() -> Result<()> {
    let context = CudaContext::new(0)?;
    let scene = Scene {
        main: context.new_stream()?,
        side: context.new_stream()?,
        foreign: new_stream(Arc::default()),
    };
    // A stream's first copy may load code, which waits for the whole device.
    launch_copy(
        &scene.foreign,
        &scene.foreign_tensor(0.0)?,
        &scene.foreign_tensor(0.0)?,
    );
    scene.read(&scene.main, &scene.pending(0.0)?)?;
    collect_all();
    context.synchronize()?;

    let mut cases = Vec::from(tensorspan_checks::cases![
        Scene:
        a_slice_is_shared_after_cudarcs_work_on_any_stream,
        every_stream_of_cudarc_waits_for_a_tensor,
        the_producer_sees_what_cudarc_wrote,
        a_loan_ends_after_the_borrowers_work,
        a_thread_with_no_context_may_let_go_last,
        what_cudarc_cannot_take_is_refused,
        a_kernel_takes_tensors_of_two_streams,
    ]);
    if std::env::args().any(|argument| argument == "--torch") {
        cases.push(("to_torch_and_back", to_torch_and_back));
    }
    for (name, case) in cases {
        println!("{name}");
        let allocations = fake_count(c"allocations");
        case(&scene)?;
        assert_eq!(collect_all(), 0);
        context.synchronize()?;
        assert_eq!(fake_count(c"allocations"), allocations);
        assert_eq!(fake_count(c"misuses").unwrap_or(0), 0);
    }
    Ok(())
}
