//! The memory of one thread's nodes, and the limits on that of all threads together.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::node::Node;

/// How much the running threads may hold between them. An ended thread gives its share back.
#[derive(Debug)]
pub(super) struct Memory {
    pub(super) nodes: Quota,
    /// Tables of call times, and of children for frameless calls.
    pub(super) tables: Quota,
    /// Until there are this many tables, a node gets one at once, and its pool too, so that only the first entry of
    /// a path ever allocates.
    pub(super) eager_tables: usize,
}

impl Default for Memory {
    /// With the default events, about 330 MB of nodes and 200 MB of tables.
    fn default() -> Memory {
        Memory {
            nodes: Quota::new(1_000_000),
            tables: Quota::new(65_536),
            eager_tables: 2_048,
        }
    }
}

#[derive(Debug)]
pub(super) struct Quota {
    pub(super) limit: usize,
    used: AtomicUsize,
}

impl Quota {
    pub(super) fn new(limit: usize) -> Quota {
        Quota {
            limit,
            used: AtomicUsize::new(0),
        }
    }

    pub(super) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Threads that ask at the same moment may each take one more than the limit.
    pub(super) fn has_room(&self) -> bool {
        self.used() < self.limit
    }
}

/// Nodes are allocated this many at a time, which keeps a thread's together and other threads'
/// data off most of their cache lines.
const NODES_IN_A_CHUNK: usize = 8;

#[derive(Debug, Default)]
struct NodeChunk {
    nodes: [OnceLock<Node>; NODES_IN_A_CHUNK],
    next: OnceLock<Box<NodeChunk>>,
}

/// A list that its one writer can extend while others walk it, with neither ever waiting. A node
/// never moves, and lives as long as the list.
#[derive(Debug)]
pub(super) struct NodeStore {
    first: NodeChunk,
    memory: &'static Memory,
}

/// Where the next node of a [`NodeStore`] goes.
pub(super) struct StoreEnd<'nodes> {
    chunk: &'nodes NodeChunk,
    used: usize,
    memory: &'static Memory,
}

impl NodeStore {
    pub(super) fn new(memory: &'static Memory) -> NodeStore {
        NodeStore {
            first: NodeChunk::default(),
            memory,
        }
    }

    /// For the one writer of an empty store.
    pub(super) fn end(&self) -> StoreEnd<'_> {
        StoreEnd {
            chunk: &self.first,
            used: 0,
            memory: self.memory,
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Node> {
        let chunks = std::iter::successors(Some(&self.first), |chunk| {
            chunk.next.get().map(|next| &**next)
        });
        chunks
            .flat_map(|chunk| &chunk.nodes)
            .map_while(OnceLock::get)
    }
}

impl<'nodes> StoreEnd<'nodes> {
    pub(super) fn append(&mut self, node: Node) -> &'nodes Node {
        if self.used == NODES_IN_A_CHUNK {
            (self.chunk, self.used) = (self.chunk.next.get_or_init(Box::default), 0);
        }
        self.memory.nodes.used.fetch_add(1, Relaxed);
        self.used += 1;
        self.chunk.nodes[self.used - 1].get_or_init(|| node)
    }

    /// Gives one of the store's nodes a table of call times.
    pub(super) fn add_table(&self, node: &Node) {
        if node.call_times.table().is_none() {
            self.count_table();
            node.call_times.add_table();
        }
    }

    pub(super) fn count_table(&self) {
        self.memory.tables.used.fetch_add(1, Relaxed);
    }
}

impl Drop for NodeStore {
    fn drop(&mut self) {
        let tables: usize = self.iter().map(Node::tables).sum();
        self.memory.tables.used.fetch_sub(tables, Relaxed);
        self.memory
            .nodes
            .used
            .fetch_sub(self.iter().count(), Relaxed);
        // The derived drop would recurse once for each chunk.
        let mut next: Option<Box<NodeChunk>> = self.first.next.take();
        while let Some(mut chunk) = next {
            next = chunk.next.take();
        }
    }
}
