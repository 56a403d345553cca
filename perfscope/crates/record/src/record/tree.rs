//! One thread's nodes: finding them cheaply, and making them when they are first needed.
//!
//! In per-CPU mode each CPU has a tree of its own. A migration moves the thread to the matching
//! nodes of another, so the steps that run at every edge need know nothing of CPUs.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};

use rustc_hash::FxHashSet;

use super::budget::Detail;
use super::children::{Child, Children};
use super::names::{MAX_PATHS, Name, Path};
use super::node::{Flags, Node};
use super::recording::Recording;
use super::site::Site;
use super::stack::FrameKind;
use super::store::{NodeStore, StoreEnd};
use crate::counters::Location;
use crate::sys::stack::OwnStack;

/// Limits the table of children. The limit on paths does not, since any number of names can lead to
/// one overflow row.
const MAX_LINKS: usize = 4 * MAX_PATHS;

#[repr(C)]
pub(super) struct Tree<'nodes> {
    /// Leads from a node and a [`Site`] to a region's node, and from a root and a [`Path`] to a
    /// detached node.
    children: Children<'nodes>,
    /// The run-time names that this thread has used, to spare it the shared table's lock.
    names: FxHashSet<ByText>,
    recording: &'static Recording,
    store_end: StoreEnd<'nodes>,
    /// By position.
    nodes: Vec<&'nodes Node>,
    roots: Vec<&'nodes Node>,
    own_stack: OwnStack,
}

/// A name that a set can find by its text, in a third of the room that a map's entry takes.
struct ByText(&'static Name);

impl Borrow<[u8]> for ByText {
    #[inline(always)]
    fn borrow(&self) -> &[u8] {
        self.0.text.as_bytes()
    }
}

impl Hash for ByText {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.text.as_bytes().hash(state);
    }
}

impl PartialEq for ByText {
    fn eq(&self, other: &ByText) -> bool {
        self.0.text == other.0.text
    }
}

impl Eq for ByText {}

impl<'nodes> Tree<'nodes> {
    pub(super) fn new(recording: &'static Recording, store: &'nodes NodeStore) -> Self {
        Tree {
            children: Children::new(),
            names: FxHashSet::default(),
            recording,
            store_end: store.end(),
            nodes: Vec::new(),
            roots: Vec::new(),
            own_stack: OwnStack::of_this_thread(),
        }
    }

    pub(super) fn nodes(&self) -> &[&'nodes Node] {
        &self.nodes
    }

    /// `node`, then the node whose wall time includes it, and so on.
    pub(super) fn upwards(&self, node: &'nodes Node) -> impl Iterator<Item = &'nodes Node> {
        std::iter::successors(Some(node), |node| self.nodes.get(node.parent()?).copied())
    }

    #[inline(always)]
    pub(super) fn find_child(&self, parent: &Node, site: &Site) -> Option<Child<'nodes>> {
        self.children.get(parent, site)
    }

    #[inline(always)]
    pub(super) fn find_node(&self, parent: &Node, site: &Site) -> Option<&'nodes Node> {
        Some(self.find_child(parent, site)?.node)
    }

    pub(super) fn find_detached(
        &self,
        location: Location,
        path: Option<&'static Path>,
    ) -> Option<&'nodes Node> {
        let root: &Node = self.roots.iter().find(|root| root.location == location)?;
        path.map_or(Some(root), |path| Some(self.children.get(root, path)?.node))
    }

    #[inline(always)]
    pub(super) fn find_site(&self, name: &str) -> Option<&'static Site> {
        self.names.get(name.as_bytes()).map(|name| name.0.site)
    }

    pub(super) fn site(&mut self, name: &str) -> &'static Site {
        let name: &'static Name = self.recording.names.intern(name);
        if self.recording.memory.nodes.has_room() {
            self.names.insert(ByText(name));
        }
        name.site
    }

    /// The node that entering `site` from `parent` leads to: for recursion, one that is above it.
    pub(super) fn child(&mut self, parent: &'nodes Node, site: &'static Site) -> &'nodes Node {
        if let Some(node) = self.find_node(parent, site) {
            return node;
        }
        let (names, has_room) = (
            &self.recording.names,
            self.recording.memory.nodes.has_room(),
        );
        let mut path: &'static Path = names.extend(parent.path, names.of_site(site));
        let is_new: bool =
            path.parent == parent.path && self.find_node(parent, path.name.site).is_none();
        if is_new && !has_room {
            path = names.extend(parent.path, names.note_overflow());
        }
        let node: &Node = self.node_from(parent, path);
        if !self.own_stack.is_in_use() {
            node.note(Flags::MAY_BE_INTERLEAVED);
        }
        // If `site` is the one that stands for its name, making the node has linked it already.
        if has_room && self.children.len() < MAX_LINKS && self.find_child(parent, site).is_none() {
            self.link(parent, site, node);
        }
        node
    }

    /// The node for `path`, which is either a child of `parent`'s path or a part of it.
    pub(super) fn node_from(&mut self, parent: &'nodes Node, path: &'static Path) -> &'nodes Node {
        if path.parent == parent.path {
            return self.region(parent, path);
        }
        // A detached node would lose the call's wall time.
        let is_open = |node: &&Node| node.path == Some(path) && node.parent().is_some();
        let open: Option<&Node> = self.upwards(parent).find(is_open);
        open.unwrap_or_else(|| {
            let detached: &Node = self.detached(parent.location, path.parent);
            self.region(detached, path)
        })
    }

    /// The node for a path that is not open on this thread. For no path, the root.
    pub(super) fn detached(
        &mut self,
        location: Location,
        path: Option<&'static Path>,
    ) -> &'nodes Node {
        if let Some(node) = self.find_detached(location, path) {
            return node;
        }
        let Some(path) = path else {
            self.recording.note_location(location);
            let root: &Node = self.append(None, location, None);
            self.roots.push(root);
            return root;
        };
        let root: &Node = self.detached(location, None);
        let detached: &Node = self.append(Some(path), location, None);
        self.link(root, path, detached);
        detached
    }

    /// The node that matches `node` in the tree of `location`.
    #[inline(always)]
    pub(super) fn same_path_at(&mut self, node: &'nodes Node, location: Location) -> &'nodes Node {
        if node.location == location {
            node
        } else {
            self.same_path_elsewhere(node, location)
        }
    }

    fn same_path_elsewhere(&mut self, node: &'nodes Node, location: Location) -> &'nodes Node {
        let parent: Option<&Node> = self.upwards(node).nth(1);
        match parent.zip(node.path) {
            Some((parent, path)) => {
                let parent: &Node = self.same_path_elsewhere(parent, location);
                let twin: &Node = self.region(parent, path);
                // A poll that is beginning goes on there.
                if node.polls.get().is_some() {
                    twin.polls.get_or_init(Box::default);
                }
                twin
            }
            None => self.detached(location, node.path),
        }
    }

    fn link<K>(&mut self, parent: &Node, key: &'static K, node: &'nodes Node) {
        let kind = FrameKind::of_call(parent, node);
        self.children.insert(parent, key, Child { node, kind });
    }

    /// Notes that the thread may move between these nodes, either way, across an edge of this detail.
    pub(super) fn join(&self, first: &'nodes Node, second: &'nodes Node, detail: Detail) {
        let (upper, lower) = if first.position <= second.position {
            (first, second)
        } else {
            (second, first)
        };
        if self.upwards(lower).any(|node| std::ptr::eq(node, upper)) {
            lower.join_up_to(upper.position, detail);
        } else {
            [upper, lower]
                .iter()
                .for_each(|node| node.join_up_to(0, detail));
        }
        upper.pool_or_new();
        lower.pool_or_new();
    }

    /// Gives a node a table of its children, if it has none and the limit on tables allows.
    pub(super) fn add_child_table(&self, node: &Node) {
        if !node.steps.has_table() && self.recording.memory.tables.has_room() {
            self.store_end.count_table();
            node.steps.add_table();
        }
    }

    pub(super) fn add_table(&self, node: &'nodes Node) {
        self.store_end.add_table(node);
    }

    fn region(&mut self, parent: &'nodes Node, path: &'static Path) -> &'nodes Node {
        self.find_node(parent, path.name.site).unwrap_or_else(|| {
            let node: &Node = self.append(Some(path), parent.location, Some(parent));
            let memory = &self.recording.memory;
            if memory.tables.used() < memory.eager_tables {
                self.add_table(node);
                if self.recording.setup.budget.is_some() {
                    self.add_child_table(parent);
                }
            }
            self.link(parent, path.name.site, node);
            node
        })
    }

    fn append(
        &mut self,
        path: Option<&'static Path>,
        location: Location,
        parent: Option<&Node>,
    ) -> &'nodes Node {
        let (position, slot_count) = (
            self.nodes.len() as u32,
            self.recording.setup.plan.slot_count,
        );
        let node: &Node =
            (self.store_end).append(Node::new(path, location, position, parent, slot_count));
        let memory = &self.recording.memory;
        if self.recording.setup.budget.is_some() && memory.nodes.used() <= memory.eager_tables {
            node.pool_or_new();
        }
        path.inspect(|path| self.recording.sampling.publish(path));
        self.nodes.push(node);
        node
    }
}
