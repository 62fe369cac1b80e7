//! Capturing a stream's work as a graph, and launching that.

use crate::fault;
use crate::machine::{Gpu, Machine, Outcome};
use crate::streams::Work;

const RELAXED: u32 = 2;

pub(crate) struct Graph {
    work: Vec<Work>,
    is_instantiated: bool,
}

impl Machine {
    pub(crate) fn begin_capture(&mut self, gpu: Gpu, stream: usize, mode: u32) -> Outcome {
        if mode != RELAXED || self.streams.get(gpu, stream).captured.replace(Vec::new()).is_some() {
            fault("only one relaxed capture at a time is simulated");
        }
        Ok(())
    }

    /// The capture ends even if the call goes on to fail.
    pub(crate) fn stop_capture(&mut self, gpu: Gpu, stream: usize) -> Vec<Work> {
        let captured = self.streams.get(gpu, stream).captured.take();
        captured.unwrap_or_else(|| fault("the stream is not capturing"))
    }

    pub(crate) fn create_graph(&mut self, gpu: Gpu, work: Vec<Work>) -> Outcome<usize> {
        if work.iter().any(|work| matches!(work, Work::Record(_) | Work::WaitForMark(_))) {
            fault("events in a capture are not simulated");
        }
        Ok(self.graphs.insert(gpu, Graph { work, is_instantiated: false }))
    }

    fn graph(&mut self, gpu: Gpu, handle: usize, is_instantiated: bool) -> Vec<Work> {
        let graph = self.graphs.get(gpu, handle);
        if graph.is_instantiated != is_instantiated {
            fault("a graph and its executable form were confused");
        }
        graph.work.clone()
    }

    pub(crate) fn instantiate(&mut self, gpu: Gpu, graph: usize) -> Outcome<usize> {
        let work = self.graph(gpu, graph, false);
        Ok(self.graphs.insert(gpu, Graph { work, is_instantiated: true }))
    }

    pub(crate) fn launch_graph(&mut self, gpu: Gpu, graph: usize, stream: usize) -> Outcome {
        self.graph(gpu, graph, true)
            .into_iter()
            .try_for_each(|work| self.enqueue(gpu, stream, work))
    }

    pub(crate) fn destroy_graph(&mut self, gpu: Gpu, graph: usize, is_instantiated: bool) {
        self.graph(gpu, graph, is_instantiated);
        self.graphs.remove(gpu, graph);
    }
}

pub(crate) fn end_capture(gpu: Gpu, stream: usize) -> Outcome<usize> {
    let work = crate::machine::machine().stop_capture(gpu, stream);
    crate::calls::on(gpu, |machine, gpu| machine.create_graph(gpu, work))
}
