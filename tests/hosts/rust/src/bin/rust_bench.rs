//! Rust's part of `tests/bench/hosts_compiled.py`: prints each case's name and nanoseconds a call.

use std::hint::black_box;
use std::time::Instant;

use tensorspan::*;

const CALLS: u32 = 20_000;
const ROUNDS: usize = 30;

/// The case's name, and a function that times one turn of it.
fn case<'a, T>(
    name: &'a str,
    mut call: impl FnMut() -> Result<T> + 'a,
) -> (&'a str, Box<dyn FnMut() -> f64 + 'a>) {
    let turn = move || {
        let start = Instant::now();
        for _ in 0..CALLS {
            black_box(call().unwrap());
        }
        start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
    };
    (name, Box::new(turn))
}

fn main() -> Result<()> {
    Bridge::open("libpython")?.call("start", args![""])?;
    let (numpy, torch) = (Bridge::open("numpy")?, Bridge::open("torch")?);
    let (anything, host) = (Request::new(), Stream::host());
    let (query, copy_into) = (
        Function::core("tspan_stream_query")?,
        Function::core("tspan_tensor_copy_into")?,
    );
    let new_tensor = || Tensor::from_vec(vec![0f32; 16], &[4, 4]);
    let (tensor, other) = (new_tensor()?, new_tensor()?);
    let (in_numpy, in_torch) = (
        numpy.export(&tensor, &anything)?,
        torch.export(&tensor, &anything)?,
    );
    let mut items = vec![0f32; 16];

    let mut cases = [
        case("lend and take back", || {
            let (_, loan) = Tensor::lend(std::mem::take(&mut items), &[4, 4])?;
            items = loan.reclaim().unwrap();
            Ok(())
        }),
        case("to DLPack and back", || {
            Tensor::from_dlpack(tensor.to_dlpack(&anything)?, Owner::default())
        }),
        case("to NumPy", || numpy.export(&tensor, &anything)),
        case("from NumPy", || numpy.import(&in_numpy, &anything)),
        case("to torch", || torch.export(&tensor, &anything)),
        case("from torch", || torch.import(&in_torch, &anything)),
        case("tspan_stream_query, direct", || host.is_idle()),
        // SAFETY: no argument is a raw pointer, stream or descriptor.
        case("tspan_stream_query, libffi", || unsafe {
            query.call_unchecked(args![0, &host])
        }),
        case("tspan_tensor_copy_into, direct", || {
            tensor.copy_into(&other, Some(&host))
        }),
        // SAFETY: likewise.
        case("tspan_tensor_copy_into, libffi", || unsafe {
            copy_into.call_unchecked(args![&tensor, &other, &host])
        }),
    ];
    let mut best = vec![f64::INFINITY; cases.len()];
    for _ in 0..ROUNDS {
        for ((_, turn), best) in cases.iter_mut().zip(&mut best) {
            *best = best.min(turn());
        }
    }
    for ((name, _), best) in cases.iter().zip(best) {
        println!("{name}\t{best}");
    }
    Ok(())
}
