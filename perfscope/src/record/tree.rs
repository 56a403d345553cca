//! One thread's nodes: finding them cheaply, and making them when they are first needed.
//!
//! In per-CPU mode each CPU has a tree of its own. A migration moves the thread to the matching
//! nodes of another, so the steps that run at every edge need know nothing of CPUs.

use std::collections::HashMap;
use std::sync::Arc;

use super::children::{Child, Children};
use super::names::{MAX_PATHS, Name, Path, Site};
use super::node::{Node, NodeList};
use super::recording::Recording;
use crate::counters::Location;

/// Pairs of a parent and a name that lead to an overflow row have no limit of their own.
const MAX_SHORTCUTS: usize = 4 * MAX_PATHS;

/// The references to nodes that this hands out are `'static` in name only. They are valid while the
/// tree lives, and must stay inside the recorder that owns it.
#[repr(C)]
pub(super) struct Tree {
    /// Leads from a node and a [`Site`] to a region's node, and from a root and a [`Path`] to an
    /// anchor.
    children: Children,
    recording: &'static Recording,
    list: Arc<NodeList>,
    /// The same nodes, by position.
    nodes: Vec<&'static Node>,
    roots: Vec<&'static Node>,
    /// The run-time names that this thread has used, to spare it the shared table's lock.
    names: HashMap<&'static str, &'static Name>,
}

impl Tree {
    pub(super) fn new(recording: &'static Recording) -> Tree {
        Tree {
            children: Children::new(),
            recording,
            list: Arc::default(),
            nodes: Vec::new(),
            roots: Vec::new(),
            names: HashMap::new(),
        }
    }

    pub(super) fn list(&self) -> &Arc<NodeList> {
        &self.list
    }

    pub(super) fn nodes(&self) -> &[&'static Node] {
        &self.nodes
    }

    #[inline(always)]
    pub(super) fn find_child(&self, parent: &Node, site: &Site) -> Option<Child> {
        self.children.get(parent, site)
    }

    pub(super) fn find_node(&self, parent: &Node, site: &Site) -> Option<&'static Node> {
        Some(self.find_child(parent, site)?.node)
    }

    pub(super) fn find_anchor(
        &self,
        location: Location,
        path: Option<&'static Path>,
    ) -> Option<&'static Node> {
        let root: &'static Node = self.roots.iter().find(|root| root.location == location)?;
        path.map_or(Some(root), |path| Some(self.children.get(root, path)?.node))
    }

    pub(super) fn find_site(&self, name: &str) -> Option<&'static Site> {
        self.names.get(name).map(|name| &name.site)
    }

    pub(super) fn site(&mut self, name: &str) -> &'static Site {
        let name: &'static Name = self.recording.names.intern(name);
        self.names.insert(&name.text, name);
        &name.site
    }

    /// The node that entering `site` from `parent` leads to: for recursion, one that is above it.
    pub(super) fn child(&mut self, parent: &'static Node, site: &'static Site) -> &'static Node {
        if let Some(node) = self.find_node(parent, site) {
            return node;
        }
        let names = &self.recording.names;
        let path: &'static Path = names.extend(parent.path, names.intern(&site.name()));
        let node: &'static Node = if path.parent == parent.path {
            self.region(parent, path)
        } else {
            let above = |node: &&'static Node| self.nodes.get(node.parent?).copied();
            // An anchor would lose the call's wall time.
            let is_open = |node: &&Node| node.path == Some(path) && node.parent.is_some();
            std::iter::successors(Some(parent), above)
                .find(is_open)
                .unwrap_or_else(|| {
                    let anchor: &'static Node = self.anchor(parent.location, path.parent);
                    self.region(anchor, path)
                })
        };
        // A name's own site may have been entered just now, for the new node.
        if self.children.len() < MAX_SHORTCUTS && self.find_child(parent, site).is_none() {
            self.children.insert(parent, site, node);
        }
        node
    }

    /// The node for a path that is not open on this thread. For no path, the root.
    pub(super) fn anchor(
        &mut self,
        location: Location,
        path: Option<&'static Path>,
    ) -> &'static Node {
        if let Some(node) = self.find_anchor(location, path) {
            return node;
        }
        let Some(path) = path else {
            self.recording.note_location(location);
            let root: &'static Node = self.append(None, location, None);
            self.roots.push(root);
            return root;
        };
        let root: &'static Node = self.anchor(location, None);
        let anchor: &'static Node = self.append(Some(path), location, None);
        self.children.insert(root, path, anchor);
        anchor
    }

    /// The node that matches `node` in the tree of another location.
    pub(super) fn twin(&mut self, node: &'static Node, location: Location) -> &'static Node {
        let parent: Option<&'static Node> = node
            .parent
            .and_then(|parent| self.nodes.get(parent).copied());
        match (parent, node.path) {
            _ if node.location == location => node,
            (Some(parent), Some(path)) => {
                let parent: &'static Node = self.twin(parent, location);
                self.region(parent, path)
            }
            _ => self.anchor(location, node.path),
        }
    }

    fn region(&mut self, parent: &'static Node, path: &'static Path) -> &'static Node {
        self.find_node(parent, &path.name.site).unwrap_or_else(|| {
            let node: &'static Node =
                self.append(Some(path), parent.location, Some(parent.position));
            self.children.insert(parent, &path.name.site, node);
            node
        })
    }

    fn append(
        &mut self,
        path: Option<&'static Path>,
        location: Location,
        parent: Option<usize>,
    ) -> &'static Node {
        let slot_count: usize = self.recording.setup.plan.slot_count;
        let node = Node::new(path, location, self.nodes.len(), parent, slot_count);
        let end: &NodeList = self.nodes.last().map_or(&self.list, |last| last.next());
        // SAFETY: the list boxes the node and frees it only when the list is dropped, which
        // `self.list` prevents. The type's documentation confines the reference to that time.
        let node: &'static Node = unsafe { &*std::ptr::from_ref(end.append(node)) };
        self.nodes.push(node);
        node
    }
}
