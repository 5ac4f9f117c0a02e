//! The built-in signatures and a site's own.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;

use super::Signature;
use super::pattern::Pattern;
use super::shelf::Shelf;
use crate::output::source::Source;

/// Of two signatures that match a message, the one in the earlier file wins.
const BUILT_IN: [&str; 14] = [
    include_str!("../../signatures/harmless.toml"),
    include_str!("../../signatures/running.toml"),
    include_str!("../../signatures/programs.toml"),
    include_str!("../../signatures/slurm.toml"),
    include_str!("../../signatures/remote.toml"),
    include_str!("../../signatures/pmi.toml"),
    include_str!("../../signatures/ucx.toml"),
    include_str!("../../signatures/fabrics.toml"),
    include_str!("../../signatures/openmpi-launch.toml"),
    include_str!("../../signatures/openmpi-ranks.toml"),
    include_str!("../../signatures/mpich.toml"),
    include_str!("../../signatures/endings.toml"),
    include_str!("../../signatures/families.toml"),
    include_str!("../../signatures/families-banners.toml"),
];

static BUILT_IN_SHELF: LazyLock<Shelf> = LazyLock::new(|| {
    let read = |text| toml::from_str::<File>(text).expect("the built-in signatures are tested");
    Shelf::new(BUILT_IN.into_iter().flat_map(|text| read(text).signature).collect())
});

const SHORTEST_PREFIX: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    /// Lines that begin with one of these belong to the launch stack.
    #[serde(default)]
    prefixes: Vec<String>,
    #[serde(default)]
    signature: Vec<Signature>,
}

#[derive(Debug, thiserror::Error)]
#[error("{file}: {mistake}")]
pub struct CatalogueError {
    pub file: String,
    pub mistake: String,
}

/// Cheap to make and to clone. The built-in signatures are read when first needed.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    site: Arc<Shelf>,
    site_prefixes: Vec<String>,
}

impl Catalogue {
    pub fn builtin() -> Self {
        Self::default()
    }

    /// The built-in signatures and a site's, given as file name and TOML text. The site's are
    /// tried first, and replace those with the same id.
    pub fn with_site_files(files: &[(String, String)]) -> Result<Self, CatalogueError> {
        let mut file_of: HashMap<String, &String> = HashMap::new();
        let (mut signatures, mut site_prefixes) = (Vec::new(), Vec::new());
        for (name, text) in files {
            let refuse = |mistake| CatalogueError { file: name.clone(), mistake };
            let file: File = toml::from_str(text).map_err(|error| refuse(error.to_string()))?;
            if let Some(short) = file.prefixes.iter().find(|it| it.trim().len() < SHORTEST_PREFIX) {
                return Err(refuse(format!(
                    "the prefix {short:?} would let application output through: \
                     give {SHORTEST_PREFIX} characters or more"
                )));
            }
            for signature in &file.signature {
                let id = &signature.id;
                check(signature).map_err(|it| refuse(format!("signature {id:?} {it}")))?;
                if let Some(other) = file_of.insert(id.clone(), name) {
                    return Err(refuse(format!("signature {id:?} is also defined in {other}")));
                }
            }
            signatures.extend(file.signature);
            site_prefixes.extend(file.prefixes);
        }
        let catalogue = Self { site: Arc::new(Shelf::new(signatures)), site_prefixes };
        for signature in catalogue.site.signatures() {
            catalogue.try_out(signature).map_err(|mistake| CatalogueError {
                file: file_of[&signature.id].clone(),
                mistake: format!("signature {:?} {mistake}", signature.id),
            })?;
        }
        Ok(catalogue)
    }

    /// The signature with this id. For a fingerprint it is that of the message's family.
    pub fn signature(&self, id: &str) -> Option<&Signature> {
        let id = super::family(id);
        self.site.get(id).or_else(|| BUILT_IN_SHELF.get(id))
    }

    pub fn signatures(&self) -> impl Iterator<Item = &Signature> {
        let built_in = BUILT_IN_SHELF.signatures().iter().filter(|it| self.is_in_use(it));
        self.site.signatures().iter().chain(built_in)
    }

    pub(crate) fn site_prefixes(&self) -> &[String] {
        &self.site_prefixes
    }

    /// The site's patterns and examples, whose words count as the stack's.
    pub(crate) fn site_wording(&self) -> impl Iterator<Item = &str> {
        self.site.signatures().iter().flat_map(|signature| {
            signature.patterns.iter().map(Pattern::text).chain([signature.example.as_str()])
        })
    }

    pub(crate) fn find(&self, source: Option<Source>, text: &str) -> Option<&Signature> {
        self.site.find(source, text, |_, _| true).or_else(|| {
            BUILT_IN_SHELF.find(source, text, |signature, pattern| {
                let is_distinctive = pattern.is_some_and(Pattern::is_distinctive);
                self.is_in_use(signature) && (source.is_some() || is_distinctive)
            })
        })
    }

    fn try_out(&self, signature: &Signature) -> Result<(), String> {
        if let Some(id) = signature.unless_after.as_ref().filter(|id| self.signature(id).is_none())
        {
            return Err(format!("has `unless_after`, but there is no signature {id:?}"));
        }
        let found = self.signatures_in(&signature.example);
        if found.iter().any(|it| it.id == signature.id) {
            return Ok(());
        }
        let instead = found.first().map(|it| format!(", which reads as {:?}", it.id));
        Err(format!("does not match its example{}", instead.unwrap_or_default()))
    }

    fn is_in_use(&self, built_in: &Signature) -> bool {
        self.site.get(&built_in.id).is_none()
    }
}

fn check(signature: &Signature) -> Result<(), &'static str> {
    let is_in_id =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_".contains(&byte);
    if !(1..=48).contains(&signature.id.len()) || !signature.id.bytes().all(is_in_id) {
        Err("needs an id of at most 48 lower-case letters, digits, hyphens and underscores")
    } else if signature.title.trim().is_empty() || signature.title.contains('\n') {
        Err("needs a title of one line")
    } else if signature.patterns.is_empty() && !signature.family {
        Err("needs at least one pattern in `match`")
    } else {
        Ok(())
    }
}
