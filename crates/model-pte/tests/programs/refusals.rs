//! Files that cannot run are refused at load, with the cause.

use core_tensor::Queue;
use model_pte::Model;

use crate::{contents, path_of};

fn refusal(program: &[u8], weights: Option<&[u8]>) -> String {
    Model::from_bytes(program.into(), weights.map(Vec::from), &Queue::cpu())
        .unwrap_err()
        .to_string()
}

#[track_caller]
fn assert_mentions(message: &str, words: &str) {
    assert!(message.contains(words), "{message:?} does not mention {words:?}");
}

/// The file with every occurrence of some bytes replaced by as many others.
fn patched(mut file: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    let places = Vec::from_iter((0..file.len()).filter(|&at| file[at..].starts_with(old)));
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| file[at..at + old.len()].copy_from_slice(new));
    file
}

#[test]
fn a_file_of_another_kind_is_named() {
    for (file, kind) in [
        (&b""[..], "it is empty"),
        (b"PK\x03\x04\0\0\x08\x08\0\0", ".pt2"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", "pickle"),
        (b"\x08\x09\x12\x07pytorch", "ONNX"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!doctype html>", "web page"),
        (b"\x10\0\0\0BP08\0\0\0\0", "bundled"),
        (b"\x10\0\0\0ET13\0\0\0\0", "another version"),
        (&contents("residual.safetensors"), "safetensors"),
        (&contents("external.ptd"), "a file of weights"),
    ] {
        assert_mentions(&refusal(file, None), kind);
    }
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let [whole, program, weights] = ["xnnpack.pte", "external.pte", "external.ptd"].map(contents);
    for len in 12..whole.len() {
        assert_mentions(&refusal(&whole[..len], None), "cut short");
    }
    // Its last segment is padded.
    for len in 12..weights.len() - 128 {
        assert_mentions(&refusal(&program, Some(&weights[..len])), "cut short");
    }
}

#[test]
fn all_that_is_lacking_is_listed() {
    let file = patched(contents("xnnpack-transformer.pte"), b"XnnpackBackend", b"UnknownBackend");
    let message = refusal(&patched(file, b"aten::embedding", b"aten::embroider"), None);
    assert_mentions(&message, "the delegate UnknownBackend");
    assert_mentions(&message, "aten::embroider");
    let later = patched(contents("vulkan.pte"), b"VK00", b"VK07");
    assert_mentions(&refusal(&later, None), "VulkanBackend in version \"VK07\"");
}

#[test]
fn external_weights_must_be_those_of_the_program() {
    let [program, weights] = ["external.pte", "external.ptd"].map(contents);
    assert_mentions(&refusal(&program, None), "which was not given");
    let renamed = patched(weights.clone(), b"head.bias", b"tail.bias");
    assert_mentions(&refusal(&program, Some(&renamed)), "\"head.bias\"");
    let sizes = |sizes: [i32; 4]| sizes.map(i32::to_le_bytes).concat();
    let reshaped = patched(weights, &sizes([4, 3, 3, 3]), &sizes([3, 4, 3, 3]));
    assert_mentions(&refusal(&program, Some(&reshaped)), "\"first.weight\" is f32 [3, 4, 3, 3]");

    let [program, other] = ["external.pte", "residual.pte"].map(path_of);
    let error = Model::load_with_weights(program, other, &Queue::cpu()).unwrap_err();
    assert_mentions(&error.to_string(), "residual.pte: it is not a file of ExecuTorch weights");
}

/// A flatbuffer that is written from its root onwards, in words of four bytes.
struct Words(Vec<u32>);

impl Words {
    fn refer_to_end(&mut self, from: impl IntoIterator<Item = usize>) {
        from.into_iter().for_each(|at| self.0[at] = 4 * (self.0.len() - at) as u32);
    }

    /// Appends a table whose first four fields have these offsets. Returns its second word's position.
    fn table(&mut self, from: impl IntoIterator<Item = usize>, offsets: [u32; 4]) -> usize {
        self.0.extend([
            12 | 12 << 16,
            offsets[0] | offsets[1] << 16,
            offsets[2] | offsets[3] << 16,
        ]);
        self.refer_to_end(from);
        self.0.extend([12, 0, 0]);
        self.0.len() - 2
    }

    /// Appends a vector of zeros, and returns their positions.
    fn vector(&mut self, from: usize, len: usize) -> std::ops::Range<usize> {
        self.refer_to_end([from]);
        self.0.push(len as u32);
        self.0.extend(vec![0; len]);
        self.0.len() - len..self.0.len()
    }
}

#[test]
fn a_small_file_cannot_describe_an_enormous_program() {
    const COUNT: usize = 100_000;
    const TENSOR_LIST: u32 = 10;
    let mut file = Words(vec![0, u32::from_le_bytes(*b"ET12")]);
    let program = file.table([0], [0, 4, 0, 0]);
    let methods = file.vector(program, 1);
    let method = file.table(methods, [0, 0, 4, 0]);
    // Every value is the same long list.
    let values = file.vector(method, COUNT);
    let value = file.table(values, [4, 8, 0, 0]);
    file.0[value] = TENSOR_LIST;
    let list = file.table([value + 1], [4, 0, 0, 0]);
    file.vector(list, COUNT);
    let bytes = Vec::from_iter(file.0.into_iter().flat_map(u32::to_le_bytes));
    assert_mentions(&refusal(&bytes, None), "expands to more than 44 MiB");
}
