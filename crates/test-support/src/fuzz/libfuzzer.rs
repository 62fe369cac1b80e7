//! Coverage-guided fuzzing with libFuzzer, for `cargo xtask stress`.
//!
//! libFuzzer ends the process when it is done, and only detects a hang on the main thread. So it
//! runs in a forked child, whose only thread is the caller's, and the test goes on in the parent.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::{env, fs, process, ptr, slice, thread};

#[cfg(feature = "libfuzzer")]
use libfuzzer_sys as _;

type Parser<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

/// An input that takes longer than this counts as a hang.
const TIMEOUT_SECONDS: u32 = 60;
/// A process that uses more than this counts as out of memory. The largest picture that the
/// default limits allow takes 1.5 GiB as floats.
const MAX_RESIDENT_MIB: u32 = 4096;

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        argc: *mut c_int,
        argv: *mut *const *const c_char,
        callback: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

thread_local! {
    /// The number of times that this test has called [`fuzz`]. Each call has its own corpus.
    static CALLS: Cell<usize> = const { Cell::new(0) };
    /// Points to the child's [`Parser`], because libFuzzer's callback takes no context.
    static PARSER: Cell<*mut ()> = const { Cell::new(ptr::null_mut()) };
}

/// Fuzzes `parse` for `FRAMESTRIDE_TEST_SECONDS`, starting from `samples` and from the corpus that
/// earlier runs left under `FRAMESTRIDE_FUZZ_DIR`. Panics if an input crashes or hangs it.
pub(super) fn fuzz(samples: &[Vec<u8>], mut parse: Parser<'_>) {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("{name} must be set"));
    let test = thread::current().name().unwrap_or_default().replace("::", "-");
    let name = format!("{test}-{}", CALLS.replace(CALLS.get() + 1));
    let folder = PathBuf::from(variable("FRAMESTRIDE_FUZZ_DIR")).join(name);
    let corpus = folder.join("corpus");
    fs::create_dir_all(&corpus).unwrap();
    for (index, sample) in samples.iter().enumerate() {
        fs::write(corpus.join(format!("sample-{index}")), sample).unwrap();
    }
    let arguments = [
        test,
        format!("-max_total_time={}", variable("FRAMESTRIDE_TEST_SECONDS")),
        format!("-timeout={TIMEOUT_SECONDS}"),
        format!("-rss_limit_mb={MAX_RESIDENT_MIB}"),
        format!("-artifact_prefix={}/", folder.display()),
        corpus.display().to_string(),
    ];
    let arguments = arguments.map(|argument| CString::new(argument).unwrap());
    let pointers = Vec::from_iter(arguments.iter().map(|text| text.as_ptr()).chain([ptr::null()]));
    let (mut argc, mut argv) = (arguments.len() as c_int, pointers.as_ptr());

    let mut status = 0;
    // SAFETY: xtask runs one test in this process, so no other test holds a lock at the fork. The
    // child never leaves this block, so the parser and the arguments outlive libFuzzer's use.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0, "fork failed");
        if child == 0 {
            // libFuzzer would defer to Rust's handlers, which exit without saving the input.
            libc::signal(libc::SIGSEGV, libc::SIG_DFL);
            libc::signal(libc::SIGBUS, libc::SIG_DFL);
            PARSER.set((&raw mut parse).cast());
            libc::_exit(LLVMFuzzerRunDriver(&mut argc, &mut argv, parse_one));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert!(status == 0, "libFuzzer found a fault; its input is in {}", folder.display());
}

unsafe extern "C" fn parse_one(data: *const u8, len: usize) -> c_int {
    // SAFETY: `fuzz` has set the pointer on this thread, and libFuzzer passes `len` readable bytes
    // at an address that is never null.
    let (parse, input) =
        unsafe { (&mut *PARSER.get().cast::<Parser<'_>>(), slice::from_raw_parts(data, len)) };
    if panic::catch_unwind(AssertUnwindSafe(|| parse(input))).is_err() {
        // libFuzzer's handler of SIGABRT saves the input.
        process::abort();
    }
    0
}
