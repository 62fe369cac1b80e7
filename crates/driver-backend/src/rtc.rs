//! NVRTC and hipRTC, which differ only in the names of their functions.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::ptr;

use libloading::Library;

type Program = *mut c_void;
type Strings = *const *const c_char;
/// The functions that give the size of an output, and then copy it.
type Getter = (
    unsafe extern "C" fn(Program, *mut usize) -> c_int,
    unsafe extern "C" fn(Program, *mut u8) -> c_int,
);

/// A loaded run-time compiler.
#[derive(Debug)]
pub struct Rtc {
    /// The major and the minor version.
    pub version: [c_int; 2],
    /// Tells its output apart from that of other compilers, in the cache on disk.
    pub identity: String,
    /// The architectures that NVRTC compiles for, such as 90 for `sm_90`. hipRTC lists none.
    pub architectures: Vec<c_int>,
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Strings,
        Strings,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: Getter,
    binary: Getter,
    ptx: Option<Getter>,
    _libraries: Vec<Library>,
}

/// A compiler's output.
#[derive(Debug)]
pub struct Compiled {
    /// Machine code, or PTX that ends in a zero.
    pub binary: Vec<u8>,
    /// Warnings, and whatever the options asked for.
    pub log: String,
}

/// Which of a compiler's outputs is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Output {
    MachineCode,
    Ptx,
}

impl Rtc {
    /// Loads `library`, whose function names start with `prefix`. `binary` is its word for machine
    /// code in those names, such as `CUBIN`. The `companions` are libraries that it depends on.
    /// They are loaded first, so that it finds them wherever they are.
    ///
    /// # Safety
    /// A library that has these functions is that compiler, and loading any of them is safe.
    pub unsafe fn load(
        library: &OsStr,
        companions: &[impl AsRef<OsStr>],
        [prefix, binary]: [&str; 2],
    ) -> Result<Self, libloading::Error> {
        // SAFETY: the caller vouches for the libraries, which are kept as long as their functions.
        unsafe {
            let mut libraries: Vec<_> =
                companions.iter().flat_map(|path| Library::new(path)).collect();
            let library = Library::new(library)?;
            macro_rules! function {
                ($name:literal) => {
                    *library.get(format!("{prefix}{}", format_args!($name)).as_bytes())?
                };
            }
            let version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int =
                function!("Version");
            let [mut major, mut minor] = [0; 2];
            version(&mut major, &mut minor);
            let ptx = || {
                Some((*library.get(b"nvrtcGetPTXSize").ok()?, *library.get(b"nvrtcGetPTX").ok()?))
            };
            let is_nvrtc = prefix == "nvrtc";
            Ok(Self {
                version: [major, minor],
                identity: format!("{major}.{minor}"),
                architectures: if is_nvrtc { supported_architectures(&library)? } else { vec![] },
                ptx: is_nvrtc.then(ptx).flatten(),
                create: function!("CreateProgram"),
                compile: function!("CompileProgram"),
                destroy: function!("DestroyProgram"),
                log: (function!("GetProgramLogSize"), function!("GetProgramLog")),
                binary: (function!("Get{binary}Size"), function!("Get{binary}")),
                _libraries: {
                    libraries.push(library);
                    libraries
                },
            })
        }
    }

    /// An address in the compiler's library, by which the loader can name its file.
    pub fn address(&self) -> *const c_void {
        self.compile as *const c_void
    }

    /// Compiles `text`. The error is the compiler's log.
    pub(crate) fn compile(
        &self,
        text: &str,
        options: &[&str],
        output: Output,
    ) -> Result<Compiled, String> {
        let getter = match output {
            Output::MachineCode => self.binary,
            Output::Ptx => self.ptx.ok_or("this compiler makes no PTX")?,
        };
        let terminate = |text: &str| CString::new(text).map_err(|_| "the text holds a zero byte");
        let text = terminate(text)?;
        let options = options.iter().copied().map(terminate).collect::<Result<Vec<_>, _>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let succeeded = |code| if code == 0 { Ok(()) } else { Err(format!("error {code}")) };
        let mut program = ptr::null_mut();
        // SAFETY: the strings outlive the calls, each output has the size that the compiler asked
        // for, and the program is destroyed once.
        unsafe {
            let (name, none) = (c"kernel".as_ptr(), ptr::null());
            succeeded((self.create)(&mut program, text.as_ptr(), name, 0, none, none))?;
            let read = |(size_of, copy): Getter| {
                let mut size = 0;
                succeeded(size_of(program, &mut size))?;
                // Some versions of hipRTC leave the log's final zero out of its size.
                let mut bytes = vec![0; size + 1];
                succeeded(copy(program, bytes.as_mut_ptr()))?;
                bytes.truncate(size);
                Ok::<_, String>(bytes)
            };
            let compiled =
                succeeded((self.compile)(program, options.len() as c_int, options.as_ptr()));
            let log = read(self.log).unwrap_or_default();
            let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
            let binary = compiled.and_then(|()| read(getter));
            (self.destroy)(&mut program);
            match binary {
                Ok(binary) => Ok(Compiled { binary, log }),
                Err(code) if log.is_empty() => Err(code),
                Err(_) => Err(log),
            }
        }
    }
}

/// # Safety
/// `nvrtc` is NVRTC.
unsafe fn supported_architectures(nvrtc: &Library) -> Result<Vec<c_int>, libloading::Error> {
    type Fill = unsafe extern "C" fn(*mut c_int) -> c_int;
    // SAFETY: both functions have this type, and the list has the length that the first one gives.
    unsafe {
        let mut count = 0;
        nvrtc.get::<Fill>(b"nvrtcGetNumSupportedArchs")?(&mut count);
        let mut architectures = vec![0; count as usize];
        nvrtc.get::<Fill>(b"nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
        Ok(architectures)
    }
}
