//! Hides user names from viewers.
//!
//! With `hide_user_names`, a launch is stored under an alias such as `user-3f9a2c61d07b`, so the
//! index, findings, alerts, exports and pages never hold a name. `web::reveal` puts names back
//! into an administrator's replies. A page or an endpoint has nothing to do: it prints the user
//! as it finds it, uncut, and takes one in the query key `user` or `q`.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use launchwatch_model::{Report, names};
use sqlx::PgPool;

use crate::Result;
use crate::store::{aliases, launches};

const PREFIX: &str = "user-";
const RANDOM_BYTES: usize = 6;

#[derive(Clone)]
pub struct Aliases {
    pool: PgPool,
    pub in_use: bool,
    /// From names to aliases and from aliases to names, as far as they have been needed.
    known: Arc<RwLock<HashMap<String, String>>>,
}

impl Aliases {
    /// Brings the stored launches into line with the setting first, if that has changed.
    pub async fn open(pool: PgPool, in_use: bool) -> Result<Self> {
        let this = Self { pool, in_use, known: Arc::default() };
        if aliases::need_rewriting(&this.pool, in_use).await? {
            this.rewrite_all().await?;
        }
        aliases::mark_hidden(&this.pool, in_use).await?;
        Ok(this)
    }

    async fn rewrite_all(&self) -> Result<()> {
        tracing::info!("hide_user_names is now {}: rewriting the stored launches", self.in_use);
        aliases::mark_hidden(&self.pool, false).await?;
        let mut last = 0;
        while let keys @ [.., end] = &aliases::keys_after(&self.pool, last, !self.in_use).await?[..]
        {
            let mut reports = launches::by_keys(&self.pool, keys).await?;
            self.exchange(reports.iter_mut().collect()).await?;
            aliases::rewrite(&self.pool, reports.into_iter().map(Into::into).collect()).await?;
            last = *end;
        }
        match self.in_use {
            true => aliases::forget_in_alerts(&self.pool).await?,
            false => aliases::clear(&self.pool).await?,
        }
        Ok(())
    }

    /// Makes reports fit to be stored.
    pub async fn hide(&self, reports: &mut [Report]) -> Result<()> {
        if !self.in_use {
            return Ok(());
        }
        // A viewer's export may be sent in again.
        let named =
            reports.iter_mut().filter(|report| !report.user.as_deref().is_some_and(is_alias));
        self.exchange(named.collect()).await
    }

    /// Puts aliases for names, or names for aliases.
    async fn exchange(&self, reports: Vec<&mut Report>) -> Result<()> {
        let users = self.unknown(reports.iter().filter_map(|report| report.user.as_deref()));
        if self.in_use && !users.is_empty() {
            let random =
                |_| format!("{PREFIX}{}", hex::encode(rand::random::<[u8; RANDOM_BYTES]>()));
            aliases::add(&self.pool, &users, &users.iter().map(random).collect::<Vec<_>>()).await?;
        }
        self.learn(users).await?;
        for report in reports {
            if let Some(from) = report.user.clone()
                && let Some(to) = self.counterpart(&from)
            {
                let Report { output, launcher_args, program, settings, .. } = report;
                let texts = [output, launcher_args, program].into_iter().flatten();
                for text in texts.chain(settings.values_mut()) {
                    *text = names::rename(text, &from, &to);
                }
                report.user = Some(to);
            }
        }
        Ok(())
    }

    /// The alias of a name that has launches.
    pub async fn alias_of(&self, name: &str) -> Result<Option<String>> {
        if is_alias(name) || name.contains('\0') {
            return Ok(None);
        }
        self.learn(self.unknown([name].into_iter())).await?;
        Ok(self.counterpart(name))
    }

    /// Puts names for the aliases in HTML, JSON or CSV. A name that would need escaping in one of
    /// them keeps its alias.
    pub async fn reveal(&self, text: &str) -> Result<String> {
        let found = || {
            let starts = text.match_indices(PREFIX).map(|(at, _)| at);
            let words = starts.filter_map(|at| Some((at, text.get(at..at + ALIAS_BYTES)?)));
            words.filter(|(_, word)| is_alias(word))
        };
        self.learn(self.unknown(found().map(|(_, alias)| alias))).await?;
        let is_plain = |name: &String| {
            !name.starts_with(['-', '@'])
                && name.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c))
        };
        let (mut revealed, mut copied) = (String::with_capacity(text.len()), 0);
        for (at, alias) in found() {
            if let Some(name) = self.counterpart(alias).filter(is_plain) {
                revealed.extend([&text[copied..at], &name]);
                copied = at + ALIAS_BYTES;
            }
        }
        Ok(revealed + &text[copied..])
    }

    fn counterpart(&self, word: &str) -> Option<String> {
        self.known.read().unwrap_or_else(PoisonError::into_inner).get(word).cloned()
    }

    fn unknown<'a>(&self, words: impl Iterator<Item = &'a str>) -> Vec<String> {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        let mut new: Vec<_> = words.filter(|word| !known.contains_key(*word)).collect();
        new.sort_unstable();
        new.dedup();
        new.into_iter().map(String::from).collect()
    }

    async fn learn(&self, words: Vec<String>) -> Result<()> {
        if !words.is_empty() {
            let pairs = aliases::find(&self.pool, &words).await?.into_iter();
            let both_ways = pairs.flat_map(|(a, b)| [(a.clone(), b.clone()), (b, a)]);
            self.known.write().unwrap_or_else(PoisonError::into_inner).extend(both_ways);
        }
        Ok(())
    }
}

const ALIAS_BYTES: usize = PREFIX.len() + 2 * RANDOM_BYTES;

pub fn is_alias(word: &str) -> bool {
    let is_hex = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_hexdigit());
    word.len() == ALIAS_BYTES && word.strip_prefix(PREFIX).is_some_and(is_hex)
}
