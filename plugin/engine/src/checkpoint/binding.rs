//! Who can read an opaque item: the same endpoint, the same account, and a model that shares its format.

use crate::text::fingerprint;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use forefold_abi::events::Model;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The sender of a request.
#[derive(Clone, Default)]
pub struct Reader {
    endpoint: String,
    api: String,
    family: String,
    account: String,
    /// The credential names its account. A bare key does not: another key may belong to the same one.
    named: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub api: String,
    pub family: String,
    /// Salted hashes. Checkpoints written by the predecessor have neither.
    pub endpoint: Option<String>,
    pub account: Option<String>,
}

/// Every GPT-5.6 and GPT-6 model reads the others' items.
pub fn family(model_id: &str) -> String {
    let shared = model_id.starts_with("gpt-5.6") || model_id.starts_with("gpt-6");
    if shared { "gpt-5.6+6" } else { model_id }.into()
}

/// The account that a JWT names. It outlives the token, which is renewed every few hours.
pub fn named_account(credential: &str) -> Option<String> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(credential.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: Value = forefold_abi::json::parse(&claims).ok()?;
    claims["https://api.openai.com/auth"]["chatgpt_account_id"].as_str().or(claims["sub"].as_str()).map(Into::into)
}

impl Reader {
    pub fn new(model: &Model, credential: Option<&str>) -> Self {
        let credential = credential.unwrap_or_default();
        let named = named_account(credential);
        Self {
            endpoint: format!("{} {}", model.provider, model.base_url.trim_end_matches('/')),
            api: model.api.clone(),
            family: family(&model.id),
            named: named.is_some(),
            account: named.unwrap_or_else(|| credential.into()),
        }
    }

    pub fn kind(&self) -> String {
        format!("{} {}", self.api, self.family)
    }

    /// The account's name, or the key itself if it names none.
    pub fn account(&self) -> &str {
        &self.account
    }

    pub fn account_hash(&self, salt: &str) -> String {
        fingerprint(&[salt, &self.endpoint, &self.account])
    }

    pub fn binding(&self, salt: &str) -> Binding {
        let (endpoint, account) = (Some(fingerprint(&[salt, &self.endpoint])), Some(self.account_hash(salt)));
        Binding { api: self.api.clone(), family: self.family.clone(), endpoint, account }
    }

    /// Where the account is in doubt the item is tried, and a refusal is remembered.
    pub fn may_read(&self, bound: &Binding, salt: &str) -> bool {
        let own = self.binding(salt);
        (own.api == bound.api && own.family == bound.family)
            && (bound.endpoint.is_none() || bound.endpoint == own.endpoint)
            && (bound.account.is_none() || bound.account == own.account || !self.named)
    }
}
