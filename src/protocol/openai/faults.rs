//! What OpenAI's errors and limit headers mean.

use http::{HeaderMap, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::domain::{Fault, FaultKind, text};
use crate::protocol::{Quota, Window, blames_login, epoch_header, header, intercepted, retry_after};

#[derive(Default, Deserialize)]
pub struct ErrorBody {
    #[serde(rename = "type")]
    kind: Option<String>,
    code: Option<String>,
    message: Option<String>,
    resets_at: Option<i64>,
    resets_in_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
struct ErrorResponse {
    error: Option<ErrorBody>,
    detail: Option<String>,
}

impl ErrorBody {
    /// Returns the kind of fault, if the error's code or type decides it.
    fn fault_kind(&self) -> Option<FaultKind> {
        [&self.code, &self.kind].into_iter().flatten().find_map(|name| match name.as_str() {
            "token_expired" | "token_invalidated" | "token_revoked" => Some(FaultKind::Login),
            name if name.starts_with("refresh_token_") => Some(FaultKind::Login),
            "usage_limit_reached" | "insufficient_quota" | "credit_balance_exhausted" => Some(FaultKind::UsageLimit),
            name if name.ends_with("_spend_limit_exceeded") => Some(FaultKind::UsageLimit),
            "model_not_found" | "usage_not_included" => Some(FaultKind::Model),
            "context_length_exceeded" | "invalid_prompt" => Some(FaultKind::Request),
            "cyber_policy" | "bio_policy" | "misalignment_policy_violation" => Some(FaultKind::Request),
            _ => None,
        })
    }

    fn reset(&self) -> Option<Timestamp> {
        let later = || Timestamp::now().checked_add(SignedDuration::from_secs(self.resets_in_seconds?)).ok();
        self.resets_at.and_then(|second| Timestamp::from_second(second).ok()).or_else(later)
    }
}

/// Classifies a response other than 2xx.
pub fn of_reply(status: StatusCode, headers: &HeaderMap, body: &[u8], has_worked: bool) -> Fault {
    if let Some(fault) = intercepted(status, body) {
        return fault;
    }
    let reply: ErrorResponse = serde_json::from_slice(body).unwrap_or_default();
    let error = reply.error.unwrap_or_default();
    let message = reply.detail.or(error.message.clone()).unwrap_or_else(|| String::from_utf8_lossy(body).into_owned());
    let lowercase = message.to_lowercase();
    // A 400 may quote the conversation, so once the agent has worked only its opening words are believed.
    let says = |phrase: &str| lowercase.contains(phrase) && (!has_worked || lowercase.starts_with("the '"));
    let kind = error.fault_kind().unwrap_or(match status.as_u16() {
        401 => FaultKind::Login,
        300..=399 | 408 | 409 | 429 | 500.. => FaultKind::Transient,
        426 => FaultKind::Version,
        _ if says("requires a newer version of codex") => FaultKind::Version,
        _ if says("not supported when using codex") => FaultKind::Model,
        402 => FaultKind::UsageLimit,
        403 if blames_login(&lowercase) => FaultKind::Login,
        403 => FaultKind::Transient,
        404 => FaultKind::Model,
        _ => FaultKind::Request,
    });
    let resets_at = error.reset().or(quota(headers).resets_at).filter(|_| kind == FaultKind::UsageLimit);
    let retry_at = resets_at.or_else(|| retry_after(headers));
    Fault { kind, http_status: Some(status.as_u16()), message: text::one_line(&message, 500), retry_at }
}

/// Classifies an error event in a stream that began with a 2xx status.
pub fn of_stream(error: ErrorBody) -> Fault {
    let (kind, retry_at) = (error.fault_kind().unwrap_or(FaultKind::Transient), error.reset());
    let message: Vec<_> = [error.code.or(error.kind), error.message].into_iter().flatten().collect();
    Fault { retry_at, ..Fault::new(kind, text::one_line(&message.join(": "), 500)) }
}

pub fn quota(headers: &HeaderMap) -> Quota {
    let window = |key: &'static str| {
        let field = |name: &str| header(headers, &format!("x-codex-{key}-{name}"));
        let name = match field("window-minutes") {
            Some("300") => "5-hour",
            Some("10080") => "7-day",
            _ => key,
        };
        let used = field("used-percent")?.parse::<f64>().ok()? / 100.0;
        Some(Window { name, used, resets_at: epoch_header(headers, &format!("x-codex-{key}-reset-at")) })
    };
    let windows: Vec<_> = ["primary", "secondary"].into_iter().filter_map(window).collect();
    let spent = windows.iter().filter(|window| window.used >= 1.0).max_by_key(|window| window.resets_at);
    // Past the plan's windows, an account's credits are drawn on unasked.
    let has_credits = header(headers, "x-codex-credits-has-credits").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    Quota { in_overage: spent.is_some() && has_credits, resets_at: spent.and_then(|window| window.resets_at), windows }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn kind(status: u16, body: Value) -> FaultKind {
        of_reply(StatusCode::from_u16(status).unwrap(), &HeaderMap::new(), body.to_string().as_bytes(), true).kind
    }

    #[test]
    fn errors_are_told_apart() {
        let quoting = "Invalid 'input[3]': the model requires a newer version of Codex";
        for (status, body, expected) in [
            (401, json!({"error": {"code": "token_expired"}}), FaultKind::Login),
            (400, json!({"error": {"code": "refresh_token_reused"}}), FaultKind::Login),
            (400, json!({"detail": "The 'x' model requires a newer version of Codex."}), FaultKind::Version),
            (400, json!({"error": {"message": quoting}}), FaultKind::Request),
            (429, json!({"error": {"type": "usage_limit_reached"}}), FaultKind::UsageLimit),
            (403, json!({"detail": "Unauthorized"}), FaultKind::Login),
            (403, json!({"error": {"message": "Country, region, or territory not supported"}}), FaultKind::Transient),
            (429, json!({}), FaultKind::Transient),
            (503, json!({"error": {"code": "server_is_overloaded"}}), FaultKind::Transient),
        ] {
            assert_eq!(kind(status, body.clone()), expected, "{body}");
        }
    }

    #[test]
    fn a_spent_window_is_overage_only_with_credits() {
        let mut headers = HeaderMap::new();
        headers.insert("x-codex-secondary-used-percent", 100.into());
        headers.insert("x-codex-secondary-reset-at", 1_800_000_000.into());
        assert!(!quota(&headers).in_overage);
        headers.insert("x-codex-credits-has-credits", "True".parse().unwrap());
        let quota = quota(&headers);
        assert_eq!((quota.in_overage, quota.resets_at.map(|at| at.as_second())), (true, Some(1_800_000_000)));
    }
}
