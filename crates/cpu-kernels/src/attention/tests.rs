use super::*;

fn matrix<T>(elements: &mut [T], columns: usize) -> StridedMatrix<T> {
    StridedMatrix { first: elements.as_mut_ptr(), strides: [columns as isize, 1] }
}

/// The numbers of queries give one at a time, and tiles of every width, in each instruction set.
#[test]
fn every_instruction_set_agrees_with_the_formula() {
    let (keys, depth, columns, scale) = (71, 19, 69, 0.25);
    let mut random = fastrand::Rng::with_seed(1);
    for (queries, is_causal) in
        [1, 2, 4, 7, 30, 41, 113].into_iter().flat_map(|n| [(n, false), (n, true)])
    {
        let [mut query, mut key, mut value] = [queries * depth, keys * depth, keys * columns]
            .map(|len| Vec::from_iter((0..len).map(|_| 2.0 * random.f32() - 1.0)));
        let mut mask =
            Vec::from_iter((0..queries * keys).map(|at| u8::from(at % keys == 0 || random.bool())));
        let mut expected = Vec::new();
        for row in 0..queries {
            let weight = |at: usize| {
                let terms = query[row * depth..][..depth].iter().zip(&key[at * depth..]);
                let score: f64 = terms.map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
                let is_seen = mask[row * keys + at] != 0 && (!is_causal || at <= row);
                if is_seen { (score * f64::from(scale)).exp() } else { 0.0 }
            };
            let weights = Vec::from_iter((0..keys).map(weight));
            expected.extend((0..columns).map(|column| {
                let terms =
                    (0..keys).map(|at| weights[at] * f64::from(value[at * columns + column]));
                terms.sum::<f64>() / weights.iter().sum::<f64>()
            }));
        }
        for vectors in Vectors::available() {
            let kernel =
                AttentionKernel { vectors, queries, keys, depth, columns, scale, is_causal };
            let mut result = vec![f32::NAN; queries * columns];
            let head = Head {
                result: matrix(&mut result, columns),
                query: matrix(&mut query, depth),
                key: matrix(&mut key, depth),
                value: matrix(&mut value, columns),
                mask: Some(Mask::Bool(matrix(&mut mask, keys))),
            };
            let mut scratch = vec![f32::NAN; kernel.scratch_len() + MAX_LANES];
            let start = scratch.as_ptr().align_offset(64);
            for block in 0..kernel.blocks() {
                // SAFETY: each matrix is a whole vector of this test's own.
                unsafe { kernel.run(&head, block, &mut scratch[start..][..kernel.scratch_len()]) };
            }
            for (&actual, expected) in result.iter().zip(&expected) {
                let error = (f64::from(actual) - expected).abs();
                assert!(
                    error < 8.0 * f64::from(f32::EPSILON),
                    "{kernel:?}: {actual}, not {expected}"
                );
            }
        }
    }
}
