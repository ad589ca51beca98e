use std::process::Command;
use std::sync::mpsc;
use std::{env, ptr, thread};

use tensorspan::*;

use crate::{counting, test_bridge};

/// Runs the calling test again, alone, and gives what it printed. `None` in that second process.
fn output_when_alone() -> Option<String> {
    if env::var_os("TENSORSPAN_TEST_ALONE").is_some() {
        return None;
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env("TENSORSPAN_TEST_ALONE", "1")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(
        output.status.success() && printed.contains("1 passed"),
        "{output:?}"
    );
    Some(printed)
}

fn give_away(bridge: Bridge, name: &str, object: Object) -> Result<()> {
    // SAFETY: the object is forgotten once the function has taken it.
    unsafe { bridge.function(name)?.call_unchecked(args![&object]) }?;
    object.into_raw();
    Ok(())
}

/// An empty tensor whose owner runs `action` when it is dropped.
fn on_release(action: impl FnOnce() + Send + 'static) -> Result<Tensor> {
    struct Guard(Option<Box<dyn FnOnce() + Send>>);
    impl Drop for Guard {
        fn drop(&mut self) {
            self.0.take().unwrap()();
        }
    }
    let buffer = RawBuffer::new(ptr::null_mut(), DType::UINT8, &[0]);
    // SAFETY: there are no items.
    unsafe { Tensor::from_buffer(&buffer, Owner::new(Guard(Some(Box::new(action))))) }
}

#[test]
fn handles_may_cross_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(
        Tensor,
        HostView<f32>,
        Loan<Vec<f32>>,
        Dlpack,
        Stream,
        Request,
        Error,
    )>();
    shareable::<(Bridge, Object, Function, Channel, Listener, Message)>();

    let (tensor, loan) = Tensor::lend(vec![0u64; 4], &[4]).unwrap();
    thread::scope(|scope| {
        for at in 0..4 {
            let tensor = tensor.clone();
            scope.spawn(move || tensor.host().unwrap().set(&[at], at as u64).unwrap());
        }
    });
    drop(tensor);
    assert_eq!(loan.reclaim().unwrap(), [0, 1, 2, 3]);
}

#[test]
fn a_loan_lasts_while_a_framework_holds_it() -> Result<()> {
    let (bridge, _turn) = test_bridge();
    let (tensor, loan) = Tensor::lend(vec![1f32, 2.0], &[2])?;
    let object = bridge.export(&tensor, &Request::new())?;
    tensor.close()?;
    assert_eq!(collect_all(), 0);
    let loan = loan.reclaim().unwrap_err();
    assert_eq!(
        bridge.call("object_total", args![&object])?.one::<f64>()?,
        3.0
    );
    drop(object);
    assert_eq!(loan.reclaim().unwrap(), [1.0, 2.0]);
    Ok(())
}

#[test]
fn the_last_release_may_come_from_a_foreign_thread() -> Result<()> {
    let (bridge, _turn) = test_bridge();
    let (sender, releases) = mpsc::channel();
    let tensor = on_release(move || sender.send(thread::current().id()).unwrap())?;
    let object = bridge.export(&tensor, &Request::new())?;
    drop(tensor);
    assert!(releases.try_recv().is_err());
    give_away(bridge, "release_on_thread", object)?;
    assert_ne!(releases.try_recv().unwrap(), thread::current().id());
    Ok(())
}

#[test]
fn the_last_release_may_come_after_main() -> Result<()> {
    if let Some(printed) = output_when_alone() {
        assert!(
            printed.ends_with("owner dropped\nreleased at exit\n"),
            "{printed}"
        );
        return Ok(());
    }
    let (bridge, _turn) = test_bridge();
    let tensor = on_release(|| println!("owner dropped"))?;
    give_away(
        bridge,
        "release_at_exit",
        bridge.export(&tensor, &Request::new())?,
    )
}

#[test]
fn a_panic_in_an_owner_does_not_unwind_into_c() -> Result<()> {
    let (sender, releases) = mpsc::channel();
    drop(on_release(move || {
        sender.send(()).unwrap();
        panic!("on purpose");
    })?);
    assert!(releases.try_recv().is_ok());
    Ok(())
}

/// Bytes that glibc's `malloc` has out, to Rust and C alike.
fn heap_in_use() -> usize {
    #[repr(C)]
    struct Mallinfo([usize; 10]);
    extern "C" {
        fn mallinfo2() -> Mallinfo;
    }
    // SAFETY: this is its prototype.
    let Mallinfo([_, _, _, _, mapped, _, _, allocated, _, _]) = unsafe { mallinfo2() };
    mapped + allocated
}

#[test]
fn a_hundred_thousand_hand_overs_leave_memory_flat() -> Result<()> {
    if output_when_alone().is_some() {
        return Ok(());
    }
    let (bridge, _turn) = test_bridge();
    let (hold, anything) = (bridge.function("hold")?, Request::new());
    let heap_after = |count| -> Result<usize> {
        for _ in 0..count {
            let tensor = bridge
                .export(&counting(&[2, 2]), &anything)?
                .to_tensor(&anything)?;
            let tensor = Tensor::from_dlpack(tensor.to_dlpack(&anything)?, Owner::default())?;
            hold.call(args![&tensor])?;
            hold.call(args!["no tensor"]).unwrap_err();
        }
        Ok(heap_in_use())
    };
    let (before, after) = (heap_after(100)?, heap_after(100_000)?);
    assert!(after < before + 65536, "from {before} to {after} bytes");
    Ok(())
}
