//! Checks layouts against explicit lists of their elements' positions.

use core_types::{DimOrder, Layout, MAX_RANK};
use fastrand::Rng;

/// Every index of `shape`, in row-major order.
fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![Vec::new()], |prefixes, &size| {
        let extend =
            |prefix: &Vec<usize>| (0..size).map(|at| [prefix, &[at][..]].concat()).collect();
        prefixes.iter().flat_map::<Vec<_>, _>(extend).collect()
    })
}

fn position(layout: &Layout, index: &[usize]) -> isize {
    let steps = index.iter().zip(layout.strides()).map(|(&at, stride)| at as isize * stride);
    layout.offset() as isize + steps.sum::<isize>()
}

fn positions(layout: &Layout) -> Vec<isize> {
    indices(layout.shape()).iter().map(|index| position(layout, index)).collect()
}

/// A layout of rank 1 to 4, with strides that are often dense, and otherwise anything.
fn random_layout(random: &mut Rng) -> Layout {
    let shape: Vec<usize> = (0..random.usize(1..5)).map(|_| random.usize(1..5)).collect();
    let mut strides = Layout::contiguous(&shape).unwrap().strides().to_vec();
    for stride in &mut strides {
        if random.usize(..3) == 0 {
            *stride = random.isize(-12..12);
        }
    }
    Layout::new(&shape, &strides, 200).unwrap()
}

fn for_random_layouts(mut check: impl FnMut(Layout, &mut Rng)) {
    let mut random = Rng::with_seed(1);
    (0..2000).for_each(|_| check(random_layout(&mut random), &mut random));
}

#[test]
fn a_slice_picks_the_indices_that_an_iterator_picks() {
    for_random_layouts(|layout, random| {
        let axis = random.usize(..layout.rank());
        let end = random.usize(..=layout.shape()[axis]);
        let range = random.usize(..=end)..end;
        let step = random.choice([isize::MIN, -3, -2, -1, 1, 2, 3, isize::MAX]).unwrap();
        let mut picked: Vec<usize> = range.clone().collect();
        if step < 0 {
            picked.reverse();
        }
        let picked: Vec<usize> = picked.into_iter().step_by(step.unsigned_abs()).collect();

        let view = layout.slice(axis as isize - layout.rank() as isize, range, step).unwrap();
        assert_eq!(view.shape()[axis], picked.len());
        for index in indices(view.shape()) {
            let mut original = index.clone();
            original[axis] = picked[index[axis]];
            assert_eq!(position(&view, &index), position(&layout, &original));
        }
    });
}

#[test]
fn span_contiguity_and_overlap_agree_with_the_positions() {
    for_random_layouts(|layout, _| {
        let mut all = positions(&layout);
        assert_eq!(layout.is_contiguous(), all.windows(2).all(|pair| pair[1] == pair[0] + 1));
        all.sort_unstable();
        assert_eq!(layout.span(), all[0] as usize..all[all.len() - 1] as usize + 1);
        assert!(layout.may_overlap_itself() || all.windows(2).all(|pair| pair[0] != pair[1]));
    });
}

#[test]
fn a_reshape_is_a_view_exactly_when_some_strides_give_the_same_positions() {
    for_random_layouts(|layout, random| {
        let (mut shape, mut rest) = (Vec::new(), layout.element_count());
        while rest > 1 {
            let divisors: Vec<_> = (1..=rest).filter(|size| rest % size == 0).collect();
            shape.push(if shape.len() < 5 { random.choice(divisors).unwrap() } else { rest });
            rest /= shape[shape.len() - 1];
        }
        // The only strides that can work are the distances to the first neighbour on each axis.
        let (all, dense) = (positions(&layout), Layout::contiguous(&shape).unwrap());
        let distance = |&step: &isize| all.get(step as usize).map_or(0, |next| next - all[0]);
        let strides: Vec<isize> = dense.strides().iter().map(distance).collect();
        let candidate = Layout::new(&shape, &strides, layout.offset());
        let is_possible = candidate.is_ok_and(|candidate| positions(&candidate) == all);

        let view = layout.reshape(&shape).unwrap();
        assert_eq!(view.map(|view| positions(&view)), is_possible.then_some(all), "{layout:?}");
    });
}

#[test]
fn a_dense_layout_has_the_order_that_it_was_made_in() {
    for_random_layouts(|layout, random| {
        let mut axes: Vec<usize> = (0..layout.rank()).collect();
        random.shuffle(&mut axes);
        let order = DimOrder::new(&axes).unwrap();
        let dense = Layout::with_dim_order(layout.shape(), &order).unwrap();
        assert!(dense.has_dim_order(&order) && dense.has_dim_order(&dense.dim_order()));
        let axes = Vec::from_iter(axes.iter().map(|&axis| axis as isize - axes.len() as isize));
        assert!(dense.permute(&axes).unwrap().is_contiguous() && !dense.may_overlap_itself());
    });
}

#[test]
fn the_stride_of_an_axis_of_size_1_means_nothing() {
    let layout = Layout::new(&[8, 1, 3, 3], &[9, 1, 3, 1], 0).unwrap();
    assert!(layout.is_contiguous() && layout.has_dim_order(&DimOrder::new(&[0, 2, 3, 1]).unwrap()));
}

#[test]
fn what_cannot_be_a_layout_is_refused() {
    let matrix = Layout::contiguous(&[2, 3]).unwrap();
    for (outcome, cause) in [
        (Layout::contiguous(&[usize::MAX, 2, 0]), "too many elements"),
        (Layout::contiguous(&[1; MAX_RANK + 1]), "rank 17"),
        (Layout::new(&[2], &[-1], 0), "before the start"),
        (Layout::new(&[2], &[isize::MIN], 0), "too far"),
        (Layout::new(&[2], &[1], usize::MAX), "too far"),
        (Layout::new(&[2], &[1, 1], 0), "differ in rank"),
        (matrix.permute(&[0, 0]), "[0, 0]"),
        (matrix.permute(&[0]), "[2, 3]"),
        (matrix.flip(isize::MIN), "out of range"),
        (matrix.slice(1, ..=usize::MAX, 1), "slice"),
        (matrix.slice(1, .., 0), "step is 0"),
        (matrix.select(0, 2), "index 2"),
        (matrix.squeeze(0), "size 1"),
        (matrix.expand(&[4, 3]), "[2, 3] does not broadcast to [4, 3]"),
    ] {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
