//! Replaces user names, host names and addresses, each with the same stand-in wherever it occurs.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use foldhash::HashMap;
use launchwatch_model::hostlist::short_name;
use launchwatch_model::names::{Hidden, Users};
use launchwatch_model::{HostList, Report};
use regex::{Captures, Regex};

/// How many runs of letters and digits one name may be made of, as in `rack-1-node-7`.
const MOST_PARTS: usize = 8;
/// Naming the others would take as long as the list is long, and it is rarely one of hosts.
const LONGEST_LIST: usize = 20_000;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are tested")
}

/// The places where launchers print hosts, which may be ones that no launch ran on.
static HOST_CUES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?xim) \[([a-z][\w.-]*):\d+ | @([a-z][\w.-]*) | ^([a-z][\w.-]*):(?:rank|pid)\d
        | \b(?:host|hostname|node|server|peer)s? (?:\s*[:=]\s*["'`]? | \s+["'`(]) ([a-z][\w.,-]*)
        | \b(?:host|hostname|node|server|peer|on|from|to)s? \s+ ([a-z][a-z_-]*\d[\w.,-]*)
        | \b(?:to\ host|resolve\ hostname|resolve\ host) \s+ ([a-z][\w.-]*)
        | (?:^|\s) (?:--?hosts?|(?-i:-H)|-w|--nodelist|--exclude) [\s=] ([a-z][\w.,:-]*)"#,
    )
});
static HOST_LIST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b[A-Za-z][\w-]*(?:\[[\d,-]+\][\w-]*)+"));
static WITH_COLONS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(?:\b[0-9a-f]{1,4}|\B:)(?::[0-9a-f]{0,4}){1,19}\b"));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w(?:[\w.-]*\w)?"));
static PART: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w&&[^_]]+"));
/// Endings that make a dotted word a file, and no host.
static FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\.(?:so|a|c|h|cc|cpp|f90|o|py|sh|txt|conf|log|out|err|exe|x|gz)$|\.so\.|\d$")
});

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Node,
    Host,
    User,
    Name,
    Address,
    Cluster,
}

pub struct Anonymous<'a> {
    users: &'a Users<'a>,
    /// The hosts and the cluster, in lower case.
    private: HashMap<String, Kind>,
    stand_ins: HashMap<String, String>,
    counts: HashMap<Kind, usize>,
}

impl<'a> Anonymous<'a> {
    pub fn new(
        launch: &Report,
        similar: Option<&Report>,
        cluster_nodes: &HostList,
        users: &'a Users,
    ) -> Self {
        let mut names = Self {
            users,
            private: HashMap::default(),
            stand_ins: HashMap::default(),
            counts: HashMap::default(),
        };
        for node in launch.nodes.names().chain(cluster_nodes.names()) {
            names.learn(&node, Kind::Node);
        }
        // The launch's own nodes are numbered first, and in order.
        names.hide_list(&launch.nodes);
        names.learn(&launch.cluster, Kind::Cluster);
        if let Some(user) = &launch.user {
            names.stand_in(user, Kind::User);
        }
        for report in [launch].into_iter().chain(similar) {
            let texts = [&report.output, &report.launcher_args, &report.program];
            let texts = texts.into_iter().flatten().chain(report.settings.values());
            for text in texts.chain(report.builds.values()) {
                names.learn_from(text);
            }
        }
        names
    }

    fn learn(&mut self, name: &str, kind: Kind) {
        let is_host = matches!(kind, Kind::Node | Kind::Host);
        let name = if is_host { short_name(name) } else { name };
        if !name.is_empty() && name != "localhost" {
            self.private.entry(name.to_lowercase()).or_insert(kind);
        }
    }

    fn learn_from(&mut self, text: &str) {
        for found in HOST_CUES.captures_iter(text) {
            let names = found.iter().skip(1).flatten().flat_map(|it| it.as_str().split(','));
            // A host may be given with its slots, as in `-H left:4`.
            for name in names.filter_map(|name| name.split(':').next()) {
                self.learn(name.trim_end_matches('.'), Kind::Host);
            }
        }
    }

    fn stand_in(&mut self, name: &str, kind: Kind) -> String {
        let stand_in = self.stand_ins.entry(name.to_lowercase()).or_insert_with(|| {
            let number = self.counts.entry(kind).or_default();
            *number += 1;
            match kind {
                Kind::Node => format!("node{number}"),
                Kind::Host => format!("host{number}"),
                Kind::User => format!("user{number}"),
                Kind::Name => format!("name{number}"),
                Kind::Address => format!("address{number}"),
                Kind::Cluster => "cluster".into(),
            }
        });
        stand_in.clone()
    }

    pub fn hide_list(&mut self, nodes: &HostList) -> String {
        let names: Vec<_> =
            nodes.names().map(|it| self.stand_in(short_name(&it), Kind::Node)).collect();
        HostList::from_names(names).unwrap_or_default().to_string()
    }

    pub fn hide(&mut self, text: &str) -> String {
        let text = self.users.hide(text, |name, hidden| match hidden {
            // A host in a path gets the stand-in that it has elsewhere.
            _ if self.private.contains_key(&name.to_lowercase()) => name.to_owned(),
            Hidden::User => self.stand_in(name, Kind::User),
            Hidden::Name => self.stand_in(name, Kind::Name),
        });
        self.hide_hosts(&text)
    }

    fn hide_hosts(&mut self, text: &str) -> String {
        let mut hidden = String::new();
        let mut rest = 0;
        for list in HOST_LIST.find_iter(text) {
            let nodes = list.as_str().parse::<HostList>().unwrap_or_default();
            let is_private = |name: String| self.private.contains_key(&name.to_lowercase());
            if nodes.names().take(LONGEST_LIST).any(is_private) {
                hidden += &self.hide_words(&text[rest..list.start()]);
                hidden += &match nodes.len() {
                    ..=LONGEST_LIST => self.hide_list(&nodes),
                    _ => "nodes".into(),
                };
                rest = list.end();
            }
        }
        hidden + &self.hide_words(&text[rest..])
    }

    fn hide_words(&mut self, text: &str) -> String {
        let text = WITH_COLONS.replace_all(text, |found: &Captures| {
            // Hardware addresses and InfiniBand GUIDs are even groups; times of day are fewer.
            let groups: Vec<_> = found[0].split(':').map(str::len).collect();
            let all = |digits| groups.iter().all(|&length| length == digits);
            let is_hardware = all(2) && groups.len() >= 6 || all(4) && groups.len() == 4;
            match is_hardware || found[0].parse::<Ipv6Addr>().is_ok() {
                true => self.stand_in(&found[0], Kind::Address),
                false => found[0].to_owned(),
            }
        });
        WORD.replace_all(&text, |word: &Captures| self.hide_word(&word[0])).into_owned()
    }

    fn hide_word(&mut self, word: &str) -> String {
        let (first, domain) = word.split_once('.').unwrap_or((word, ""));
        let kind = self.private.get(&first.to_lowercase()).copied();
        let is_qualified = match kind {
            Some(Kind::Node | Kind::Host) => domain.contains(char::is_alphabetic),
            _ => domain.contains('.') && !FILE.is_match(word),
        };
        if is_qualified {
            return self.stand_in(first, kind.unwrap_or(Kind::Host));
        }
        // Names also hide inside words, as in `ompi.cn01.1000` and `cn01-ib0`.
        let parts: Vec<_> = PART.find_iter(word).map(|part| part.range()).collect();
        let (mut hidden, mut rest) = (String::new(), 0);
        for (at, part) in parts.iter().enumerate() {
            let spans = parts[at..].iter().take(MOST_PARTS).map(|last| &word[part.start..last.end]);
            let found = spans.rev().filter(|_| part.start >= rest).find_map(|name| {
                let address = name.parse::<Ipv4Addr>().ok().filter(|it| !it.is_loopback());
                let known = self.private.get(&name.to_lowercase()).copied();
                Some((name, known.or(address.map(|_| Kind::Address))?))
            });
            if let Some((name, kind)) = found {
                hidden += &word[rest..part.start];
                hidden += &self.stand_in(name, kind);
                rest = part.start + name.len();
            }
        }
        hidden + &word[rest..]
    }
}
