//! Calling Python code in a way that survives the interpreter's exit.
//!
//! Before version 3.14, Python ends a daemon thread with `pthread_exit` when it wants the GIL back
//! during shutdown. That unwinds the stack, which aborts the process if it reaches Rust frames.
//! PyO3 guards its own attempts to take the GIL, but any Python code may release it and take it
//! again. So these calls park the thread forever instead, as Python 3.14 does itself.

use std::mem::{self, ManuallyDrop};
use std::{ptr, thread};

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

// PyO3 declares these as unable to unwind, so with its declarations `ParkOnUnwind` would not run.
unsafe extern "C-unwind" {
    fn PyObject_Call(
        callable: *mut PyObject,
        arguments: *mut PyObject,
        keywords: *mut PyObject,
    ) -> *mut PyObject;
    fn Py_DecRef(object: *mut PyObject);
}

/// Hides which function a pointer leads to. An optimised build merges the declarations above with
/// PyO3's, and would conclude that a direct call cannot unwind.
fn opaque<F: Copy>(function: F) -> F {
    // SAFETY: this reads a local variable.
    unsafe { ptr::read_volatile(&function) }
}

struct ParkOnUnwind;

impl Drop for ParkOnUnwind {
    fn drop(&mut self) {
        loop {
            thread::park();
        }
    }
}

fn parking_at_exit<T>(call: impl FnOnce() -> T) -> T {
    let guard = ParkOnUnwind;
    let outcome = call();
    mem::forget(guard);
    outcome
}

pub(crate) trait Arguments<'py>:
    IntoPyObject<'py, Target = PyTuple, Output = Bound<'py, PyTuple>>
{
}

impl<'py, T: IntoPyObject<'py, Target = PyTuple, Output = Bound<'py, PyTuple>>> Arguments<'py>
    for T
{
}

pub(crate) fn call<'py>(
    callable: &Bound<'py, PyAny>,
    arguments: impl Arguments<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    call_with(callable, arguments, None)
}

pub(crate) fn call_method<'py>(
    object: &Bound<'py, PyAny>,
    name: &str,
    arguments: impl Arguments<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    call(&object.getattr(name)?, arguments)
}

pub(crate) fn call_with<'py>(
    callable: &Bound<'py, PyAny>,
    arguments: impl Arguments<'py>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = callable.py();
    let arguments = arguments.into_pyobject(py).map_err(Into::into)?;
    let keywords = keywords.map_or(ptr::null_mut(), |keywords| keywords.as_ptr());
    let object_call = opaque(PyObject_Call as unsafe extern "C-unwind" fn(_, _, _) -> _);
    // SAFETY: the GIL is held, the objects are alive, and the result is a new reference or null.
    unsafe {
        let call = || object_call(callable.as_ptr(), arguments.as_ptr(), keywords);
        Bound::from_owned_ptr_or_err(py, parking_at_exit(call))
    }
}

/// A reference to an object whose destructor may release the GIL, as closing a file does.
pub(crate) struct Owned(ManuallyDrop<Py<PyAny>>);

impl Owned {
    pub(crate) fn new(object: Bound<'_, PyAny>) -> Self {
        Self(ManuallyDrop::new(object.unbind()))
    }

    pub(crate) fn bind<'py>(&self, py: Python<'py>) -> &Bound<'py, PyAny> {
        self.0.bind(py)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let release = opaque(Py_DecRef as unsafe extern "C-unwind" fn(_));
        // SAFETY: the GIL is held, and the reference is ours. Once Python is gone it is leaked.
        Python::try_attach(|_| parking_at_exit(|| unsafe { release(self.0.as_ptr()) }));
    }
}
