//! Batches of files whose frames differ in size and in number.

use test_support::Clips;
use video_frame::{
    BatchRequest, DType, ErrorKind, FrameFormat, OnError, Queue, Selection, VideoDecoder,
    load_batch_list,
};

use crate::{H264, VP9, queues};

#[test]
fn each_row_of_a_list_is_what_its_file_gives_alone() {
    let clips = Clips::default();
    let wide = clips.encode("wide.mp4", 7, H264);
    let tall = clips.encode("tall.webm", 3, &format!("-vf transpose {VP9}"));
    let (usual, floats) =
        (FrameFormat::rgb().pixel_budget(0..=1600, 8), FrameFormat::grey().dtype(DType::F32));
    let requests = [
        BatchRequest::new(&wide, Selection::all()),
        BatchRequest::new(&tall, Selection::all()),
        BatchRequest::new(&tall, Selection::all()).format(floats.clone()),
    ];
    let expected = [
        (&wide, &usual, [7, 3, 32, 48]),
        (&tall, &usual, [3, 3, 48, 32]),
        (&tall, &floats, [3, 1, 96, 64]),
    ];
    for queue in queues() {
        let list = load_batch_list(&requests, &usual, &queue, OnError::Fail).unwrap();
        assert_eq!(list.rows.len(), 3);
        for (row, (path, format, shape)) in list.rows.into_iter().zip(expected) {
            let alone = VideoDecoder::open(path).unwrap().frames(.., format, &queue).unwrap();
            let row = row.unwrap();
            assert_eq!((row.data.shape(), row.data.dtype()), (&shape[..], alone.data.dtype()));
            assert_eq!((row.indices, row.pts_seconds), (alone.indices, alone.pts_seconds));
            let [row, alone] = [row.data, alone.data]
                .map(|data| data.cast(DType::F32).unwrap().to_vec::<f32>().unwrap());
            assert!(row == alone);
        }
    }
}

#[test]
fn a_bad_file_fails_a_list_unless_it_is_skipped() {
    let clips = Clips::default();
    let good = clips.encode("good.mp4", 5, H264);
    let requests = [
        BatchRequest::new(&good, 9),
        BatchRequest::new(&good, 4),
        BatchRequest::new(clips.path("missing.mp4"), 0),
    ];
    let load = |requests: &[BatchRequest], on_error| {
        load_batch_list(requests, &FrameFormat::rgb(), &Queue::cpu(), on_error)
    };
    assert_eq!(load(&requests, OnError::Fail).unwrap_err().kind(), ErrorKind::OutOfRange);
    let rows = load(&requests, OnError::Skip).unwrap().rows;
    let kinds = Vec::from_iter(rows.into_iter().map(|row| row.err().map(|error| error.kind())));
    assert_eq!(kinds, [Some(ErrorKind::OutOfRange), None, Some(ErrorKind::NotFound)]);
    assert!(load(&[], OnError::Fail).unwrap().rows.is_empty());

    // Neither of these is the fault of a file.
    assert!(load(&requests, OnError::Zeros).unwrap_err().to_string().contains("zeros"));
    let empty = BatchRequest::new(&good, 0).format(FrameFormat::rgb().size(0, 0));
    assert!(load(&[empty], OnError::Skip).unwrap_err().to_string().contains("no pixels"));
}
