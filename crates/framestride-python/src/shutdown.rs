//! Calling Python code in a way that survives the interpreter's exit.
//!
//! Before version 3.14, Python ends a daemon thread with `pthread_exit` when it wants the GIL back
//! during shutdown. That unwinds the stack, which aborts the process if it reaches Rust frames.
//! PyO3 guards the taking of the GIL, but any Python code may release it and take it again. So these
//! calls park the thread for good instead, as Python 3.14 does itself.

use std::mem::{self, ManuallyDrop};
use std::thread;

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

// PyO3 declares these as unable to unwind, and then no destructor would run.
unsafe extern "C-unwind" {
    fn PyObject_CallObject(callable: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
    fn Py_DecRef(object: *mut PyObject);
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

pub(crate) fn call<'py>(
    callable: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<
        'py,
        Target = PyTuple,
        Output = Bound<'py, PyTuple>,
        Error: Into<PyErr>,
    >,
) -> PyResult<Bound<'py, PyAny>> {
    let py = callable.py();
    let arguments = arguments.into_pyobject(py).map_err(Into::into)?;
    // SAFETY: the GIL is held, both objects are alive, and the result is a new reference or null.
    unsafe {
        let result = parking_at_exit(|| PyObject_CallObject(callable.as_ptr(), arguments.as_ptr()));
        Bound::from_owned_ptr_or_err(py, result)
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
        // SAFETY: the GIL is held, and the reference is ours. Once Python is gone it is leaked.
        Python::try_attach(|_| parking_at_exit(|| unsafe { Py_DecRef(self.0.as_ptr()) }));
    }
}
