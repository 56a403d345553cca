//! One thread's nodes: finding them cheaply, and making them when they are first needed.
//!
//! In per-CPU mode each CPU has a tree of its own. A migration moves the thread to the matching
//! nodes of another, so the steps that run at every edge need know nothing of CPUs.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};

use rustc_hash::FxHashSet;

use super::children::{Child, Children};
use super::names::{MAX_PATHS, Name, Path};
use super::node::{Flags, Node};
use super::recording::Recording;
use super::site::Site;
use super::stack::FrameKind;
use super::store::{Cursor, NodeStore};
use crate::counters::Location;
use crate::sys::stack::OwnStack;

/// Pairs of a parent and a name that lead to an overflow row have no limit of their own.
const MAX_SHORTCUTS: usize = 4 * MAX_PATHS;

#[repr(C)]
pub(super) struct Tree<'nodes> {
    /// Leads from a node and a [`Site`] to a region's node, and from a root and a [`Path`] to a
    /// detached node.
    children: Children<'nodes>,
    /// The run-time names that this thread has used, to spare it the shared table's lock.
    names: FxHashSet<ByText>,
    recording: &'static Recording,
    cursor: Cursor<'nodes>,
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
            cursor: store.cursor(),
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

    /// Whether `site`, which [`Tree::find_child`] does not know under `parent`, is not recorded.
    pub(super) fn learn_if_skipped(&mut self, parent: &'nodes Node, site: &'static Site) -> bool {
        let is_skipped: bool = self.recording.names.of_site(site).is_skipped;
        if is_skipped {
            site.leave_out();
        }
        if is_skipped
            && self.children.len() < MAX_SHORTCUTS
            && self.find_child(parent, site).is_none()
        {
            let (node, kind) = (parent, FrameKind::Skipped);
            (self.children).insert(parent, site, Child { node, kind });
        }
        is_skipped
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
        // A name's own site may have been entered just now, for the new node.
        if has_room
            && self.children.len() < MAX_SHORTCUTS
            && self.find_child(parent, site).is_none()
        {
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
                self.region(parent, path)
            }
            None => self.detached(location, node.path),
        }
    }

    fn link<K>(&mut self, parent: &Node, key: &'static K, node: &'nodes Node) {
        // Direct recursion needs no edge, since the caller's row is its own. Only the hot path of a
        // selective thread has a way to leave it out.
        let is_direct: bool = std::ptr::eq(parent, node) && self.recording.setup.is_selective();
        let kind: FrameKind = match node.is_stopped() {
            _ if is_direct => FrameKind::UnmeasuredCall,
            true => FrameKind::NewlyStopped,
            false => FrameKind::of_call(parent, node),
        };
        self.children.insert(parent, key, Child { node, kind });
    }

    /// From now on the calls of these nodes are only counted.
    pub(super) fn stop(&mut self, nodes: impl IntoIterator<Item = &'nodes Node>) {
        (nodes.into_iter()).for_each(|node| node.note(Flags::IS_STOPPED));
        self.children.mark_stopped();
    }

    /// Sends entries of a stopped `site` under `parent` down the unmeasured hot path.
    pub(super) fn leave_unmeasured(&mut self, parent: &Node, site: &Site) {
        self.children
            .set_kind(parent, site, FrameKind::UnmeasuredCall);
    }

    /// Counts a table of shortcuts against the limit on tables.
    pub(super) fn count_table(&self) {
        self.cursor.count_table();
    }

    pub(super) fn add_table(&self, node: &'nodes Node) {
        self.cursor.add_table(node);
    }

    fn region(&mut self, parent: &'nodes Node, path: &'static Path) -> &'nodes Node {
        self.find_node(parent, path.name.site).unwrap_or_else(|| {
            let node: &Node = self.append(Some(path), parent.location, Some(parent.position));
            let memory = &self.recording.memory;
            if memory.tables.used() < memory.eager_tables {
                self.add_table(node);
            }
            self.link(parent, path.name.site, node);
            node
        })
    }

    fn append(
        &mut self,
        path: Option<&'static Path>,
        location: Location,
        parent: Option<u32>,
    ) -> &'nodes Node {
        let (position, slot_count) = (
            self.nodes.len() as u32,
            self.recording.setup.plan.slot_count,
        );
        let node: &Node =
            (self.cursor).append(Node::new(path, location, position, parent, slot_count));
        self.nodes.push(node);
        node
    }
}
