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
    /// The major and the minor number.
    pub version: [c_int; 2],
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
    _libraries: Vec<Library>,
}

/// What a compiler made.
#[derive(Debug)]
pub struct Compiled {
    /// Machine code.
    pub binary: Vec<u8>,
    /// Warnings, and whatever the options asked for.
    pub log: String,
}

impl Rtc {
    /// Loads `library`, whose functions start with `prefix`, and call their output `binary`. The
    /// `companions` are loaded first, so that it finds them wherever they are.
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
            Ok(Self {
                version: [major, minor],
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

    /// Such as `13.0`.
    pub fn version_text(&self) -> String {
        format!("{}.{}", self.version[0], self.version[1])
    }

    /// The error is the compiler's log.
    pub(crate) fn compile(&self, text: &str, options: &[&str]) -> Result<Compiled, String> {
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
            let binary = compiled.and_then(|()| read(self.binary));
            (self.destroy)(&mut program);
            match binary {
                Ok(binary) => Ok(Compiled { binary, log }),
                Err(code) if log.is_empty() => Err(code),
                Err(_) => Err(log),
            }
        }
    }
}
