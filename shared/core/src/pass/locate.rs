//! Finds each instance's Node, by the cheapest way that works. Whatever finds it, `providerID` decides.

use std::collections::{BTreeMap, BTreeSet};

use super::calls::{Service, all_pages, together};
use super::{Pass, Role};
use crate::model::names;
use crate::model::selector::Selector;
use crate::model::{Instance, InstanceId, Node};
use crate::plan::facts::{Fact, Need};
use crate::plan::subject::{Place, Subject};
use crate::ports::{Answer, Fault, Freshness, Page};

/// Instance ids in one label selector.
const SELECTOR_SIZE: usize = 50;

struct Search {
    open: BTreeMap<InstanceId, Subject>,
    closed: Vec<Subject>,
    /// Instances about which a question went unanswered, and the last reason.
    failed: BTreeMap<InstanceId, Fault>,
    /// The Nodes that were met on the way, and claim no instance.
    unlinked: Vec<Node>,
}

impl Search {
    /// Takes in the answer to a question about `asked`. After an error, another way may still find their Nodes.
    fn take(&mut self, asked: &[InstanceId], answer: Answer<Vec<Node>>) {
        let mut nodes = match answer {
            Ok(nodes) => nodes,
            Err(error) => return self.failed.extend(asked.iter().map(|id| (id.clone(), error.fault))),
        };
        self.unlinked.extend(nodes.extract_if(.., |node| node.instance.is_none()));
        for (id, nodes) in Node::by_instance(nodes) {
            self.closed.extend(self.open.remove(&id).into_iter().flat_map(|subject| subject.at(nodes.clone())));
        }
    }

    /// An error is no absence: after one, the Node stays unknown.
    fn give_up(&mut self, is_hopeless: impl Fn(&Subject) -> bool) {
        for (id, subject) in self.open.extract_if(.., |_, subject| is_hopeless(subject)) {
            let place = if self.failed.contains_key(&id) { Place::Unknown } else { Place::Absent };
            self.closed.push(Subject { place, ..subject });
        }
    }

    /// A server in trouble is spared the long lists. A missing permission is no sign of trouble.
    fn spare_server(&mut self) {
        let troubled = self.failed.iter().filter(|(_, fault)| **fault != Fault::Denied);
        self.closed.extend(troubled.filter_map(|(id, _)| self.open.remove(id)));
    }

    fn ids(&self) -> Vec<InstanceId> {
        self.open.keys().cloned().collect()
    }
}

fn is_doomed(subject: &Subject) -> bool {
    subject.notices.iter().any(|notice| notice.cause.is_doom())
}

impl Pass<'_> {
    pub(super) async fn locate(&mut self, subjects: Vec<Subject>) -> Vec<Subject> {
        let open = subjects.into_iter().map(|subject| (subject.instance.clone(), subject)).collect();
        let mut search = Search { open, closed: Vec::new(), failed: BTreeMap::new(), unlinked: Vec::new() };
        let remembered = |subject: &Subject| {
            let mut names = self.env.memory.directory.names_of(&subject.instance, self.began);
            names.extend(subject.notices.iter().flat_map(|notice| notice.progress.nodes.clone()));
            names
        };
        // One scan of the labels costs the API server less than a crowd's reads by name.
        if self.is_crowded {
            self.by_label(&mut search, Freshness::Cached).await;
            self.by_name(&mut search, remembered).await;
        } else {
            self.by_name(&mut search, remembered).await;
            self.by_label(&mut search, Freshness::Cached).await;
        }

        self.read(search.open.keys().cloned().map(Need::Instance).collect()).await;
        self.by_name(&mut search, |subject| self.likely_names(subject)).await;
        let is_ours = |subject: &Subject| {
            self.facts.instance(&subject.instance).map(|it| it.belongs_to(&self.env.settings.cluster))
        };
        search.give_up(|subject| is_ours(subject) == Some(false));
        search.spare_server();

        if self.role != Role::Event && !search.open.is_empty() {
            // A kubelet can put a wrong label on its Node, so only the full list proves that a doomed one is not there.
            let needs_all = search.open.values().any(|it| !it.searched && is_doomed(it) && is_ours(it) == Some(true));
            let selector =
                if needs_all { Selector::default() } else { Selector::one(names::INSTANCE_ID, Vec::new(), true) };
            let asked = search.ids();
            search.take(&asked, self.claimants(&selector, &asked).await);
            search.spare_server();
            // A Node that was labelled just now is in neither that list nor the cache.
            if !needs_all && search.open.values().any(|subject| !subject.searched || is_doomed(subject)) {
                self.by_label(&mut search, Freshness::Consistent).await;
            }
            for subject in search.open.values_mut().filter(|it| !search.failed.contains_key(&it.instance)) {
                subject.searched |= matches!(self.facts.instances.get(&subject.instance), Some(Fact::Known(Some(_))));
            }
            search.give_up(|_| true);
        }
        search.closed.extend(search.open.into_values());
        self.match_unlinked(&mut search.closed, &search.unlinked);
        search.closed
    }

    /// Tells each instance that no Node claims of the one that seems to run on it.
    pub(super) fn match_unlinked(&self, subjects: &mut [Subject], unlinked: &[Node]) {
        for subject in subjects.iter_mut().filter(|subject| matches!(subject.place, Place::Absent)) {
            let Some(instance) = self.facts.instance(&subject.instance) else { continue };
            subject.unlinked = unlinked.iter().find(|node| node.seems_to_run_on(instance)).cloned().map(Box::new);
        }
    }

    fn likely_names(&self, subject: &Subject) -> BTreeSet<String> {
        if subject.searched {
            return BTreeSet::new();
        }
        let known = self.facts.instance(&subject.instance).into_iter().flat_map(Instance::likely_node_names);
        known.chain([subject.instance.as_str()]).map(str::to_owned).collect()
    }

    async fn by_name(&self, search: &mut Search, names: impl Fn(&Subject) -> BTreeSet<String>) {
        let lookups = search.open.values().map(|subject| async {
            let names = names(subject);
            let nodes = together(names.iter().map(|name| self.get_node(name))).await;
            (subject.instance.clone(), nodes.into_iter().filter_map(Result::transpose).collect())
        });
        for (id, answer) in together(lookups).await {
            search.take(&[id], answer);
        }
    }

    async fn by_label(&self, search: &mut Search, freshness: Freshness) {
        let ids = search.ids();
        let lookups = ids.chunks(SELECTOR_SIZE).map(|ids| async move {
            let selector = Selector::one(names::INSTANCE_ID, ids.iter().map(InstanceId::to_string).collect(), false);
            (ids, self.few_nodes("look for Nodes by label", &selector, freshness).await)
        });
        for (ids, answer) in together(lookups).await {
            search.take(ids, answer);
        }
    }

    /// A list that is expected to be short, so each page has the time limit of a single call.
    pub(super) async fn few_nodes(&self, what: &str, selector: &Selector, freshness: Freshness) -> Answer<Vec<Node>> {
        let page = |token| self.env.cluster.nodes(selector, freshness, token);
        all_pages(async |token| self.calls.one(Service::Cluster, what, page(token)).await).await
    }

    /// Keeps only the wanted Nodes of each page, so that memory does not grow with the cluster.
    async fn claimants(&self, selector: &Selector, wanted: &[InstanceId]) -> Answer<Vec<Node>> {
        let page = async |token| {
            let Page { mut items, next } = self.env.cluster.nodes(selector, Freshness::Consistent, token).await?;
            items.retain(|node| match &node.instance {
                Some(id) => wanted.binary_search(id).is_ok(),
                None => wanted.iter().filter_map(|id| self.facts.instance(id)).any(|it| node.seems_to_run_on(it)),
            });
            Ok(Page { items, next })
        };
        self.calls.list(Service::Cluster, "list Nodes", page).await
    }

    pub(super) async fn get_node(&self, name: &str) -> Answer<Option<Node>> {
        self.calls.one(Service::Cluster, "read a Node", self.env.cluster.node(name)).await
    }
}
