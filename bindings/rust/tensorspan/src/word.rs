//! Loads and stores of memory that others may be writing.
//!
//! The other writer may be a `memcpy` in the C library, a framework, a GPU or another process, or a
//! view with wider items. An atomic access that races with any of those is undefined in Rust, whose
//! model allows races only among atomics of one size. An instruction in `asm!` has the processor's
//! meaning instead: it gives some bytes that were there. So Rust code never touches a tensor's
//! memory in any other way, and copies leave it to the C library, which is compiled apart.

/// An integer that one instruction moves.
pub(crate) trait Word: Copy {
    /// # Safety
    /// `address` is aligned and readable.
    unsafe fn load(address: *const Self) -> Self;

    /// # Safety
    /// `address` is aligned and writable.
    unsafe fn store(self, address: *mut Self);
}

macro_rules! words {
    ($($word:ty: $load:literal, $store:literal;)*) => {$(
        impl Word for $word {
            #[inline]
            unsafe fn load(address: *const Self) -> Self {
                let value: u64;
                // SAFETY: the caller's promise.
                unsafe {
                    std::arch::asm!($load, address = in(reg) address, value = lateout(reg) value,
                                    options(nostack, preserves_flags, readonly));
                }
                value as Self
            }

            #[inline]
            unsafe fn store(self, address: *mut Self) {
                // SAFETY: the caller's promise.
                unsafe {
                    std::arch::asm!($store, address = in(reg) address, value = in(reg) u64::from(self),
                                    options(nostack, preserves_flags));
                }
            }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
words! {
    u8: "movzx {value:e}, byte ptr [{address}]", "mov [{address}], {value:l}";
    u16: "movzx {value:e}, word ptr [{address}]", "mov [{address}], {value:x}";
    u32: "mov {value:e}, [{address}]", "mov [{address}], {value:e}";
    u64: "mov {value}, [{address}]", "mov [{address}], {value}";
}

#[cfg(target_arch = "aarch64")]
words! {
    u8: "ldrb {value:w}, [{address}]", "strb {value:w}, [{address}]";
    u16: "ldrh {value:w}, [{address}]", "strh {value:w}, [{address}]";
    u32: "ldr {value:w}, [{address}]", "str {value:w}, [{address}]";
    u64: "ldr {value}, [{address}]", "str {value}, [{address}]";
}

/// On other processors a volatile access is the nearest thing to one instruction.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
impl<T: Copy> Word for T {
    unsafe fn load(address: *const Self) -> Self {
        // SAFETY: the caller's promise.
        unsafe { address.read_volatile() }
    }

    unsafe fn store(self, address: *mut Self) {
        // SAFETY: the caller's promise.
        unsafe { address.write_volatile(self) }
    }
}
