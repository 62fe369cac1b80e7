//! A damaged file is an error or another model, and never a panic.

use core_tensor::{Queue, Result, Tensor};
use core_types::Limit;
use model_pte::Model;
use test_support::fuzz;

use crate::{contents, names};

/// A few changed bytes can ask for terabytes, or for an endless loop. The limits apply to the other
/// tests of this process too, whose programs are far below them.
fn lower_limits() {
    Limit::TensorBytes.set(1 << 20);
    Limit::FftLength.set(1 << 12);
    Limit::ModelSteps.set(1 << 10);
}

/// The programs that have their own weights.
fn programs() -> Vec<Vec<u8>> {
    let whole = names().into_iter().filter(|name| name != "external");
    whole.map(|name| contents(&format!("{name}.pte"))).collect()
}

fn call_every_method(model: &Model) -> Result<()> {
    model.info().methods().iter().try_for_each(|method| {
        let inputs = method.inputs().iter();
        let ones = inputs.map(|input| Tensor::full(input.shape(), 1, input.dtype(), model.queue()));
        model.run_method(method.name(), &ones.collect::<Result<Vec<_>>>()?).map(drop)
    })
}

#[test]
fn fuzz_loading_a_program() {
    lower_limits();
    fuzz(&programs(), |bytes| Model::from_bytes(bytes.into(), None, &Queue::cpu()).is_ok());
}

#[test]
fn fuzz_loading_the_weights_of_a_program() {
    lower_limits();
    let program = contents("external.pte");
    fuzz(&[contents("external.ptd")], |bytes| {
        Model::from_bytes(program.clone(), Some(bytes.into()), &Queue::cpu()).is_ok()
    });
}

#[test]
fn fuzz_running_a_program() {
    lower_limits();
    fuzz(&programs(), |bytes| {
        let model = Model::from_bytes(bytes.into(), None, &Queue::cpu());
        model.and_then(|model| call_every_method(&model)).is_ok()
    });
}
