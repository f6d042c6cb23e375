//! What Anthropic's errors and limit headers mean.

use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use crate::domain::{Fault, FaultKind, text};
use crate::protocol::{Quota, Window, blames_login, epoch_header, header, intercepted, retry_after};

const LIMIT: &str = "anthropic-ratelimit-unified";
/// The window of the models that a plan includes only in part.
const MODEL_WINDOW: &str = "model's 7-day";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ErrorBody {
    #[serde(rename = "type")]
    kind: String,
    message: String,
    details: Value,
}

#[derive(Deserialize)]
struct ErrorResponse {
    error: ErrorBody,
}

/// Classifies a response other than 2xx.
pub fn of_reply(status: StatusCode, headers: &HeaderMap, body: &[u8], has_worked: bool) -> Fault {
    if let Some(fault) = intercepted(status, body) {
        return fault;
    }
    let error = serde_json::from_slice::<ErrorResponse>(body).map(|reply| reply.error).unwrap_or_default();
    let lacks_model = status == StatusCode::TOO_MANY_REQUESTS && needs_credits(&error, headers);
    let mut message = if error.message.is_empty() { String::from_utf8_lossy(body).into_owned() } else { error.message };
    if lacks_model {
        message = format!("your plan serves it only for usage credits: {message}");
    }
    let lowercase = message.to_lowercase();
    // A 400 may quote the conversation, so once the agent has worked only its opening words are believed.
    let may_quote = has_worked && !matches!(status.as_u16(), 401 | 403 | 404 | 426);
    let says = |openings: &[&str], phrases: &[&str]| {
        phrases.iter().any(|phrase| lowercase.contains(phrase))
            && (!may_quote || openings.iter().any(|opening| lowercase.starts_with(opening)))
    };
    let is_spent = header(headers, &format!("{LIMIT}-status")) == Some("rejected");
    let too_old = ["or newer is required", "minimum version", "too old", "needs an update", "update claude code"];
    let kind = match status.as_u16() {
        401 => FaultKind::Login,
        429 if lacks_model => FaultKind::Model,
        429 if is_spent => FaultKind::UsageLimit,
        300..=399 | 408 | 409 | 429 | 500.. => FaultKind::Transient,
        426 => FaultKind::Version,
        _ if says(&["claude code ", "this version", "your version"], &too_old) => FaultKind::Version,
        402 => FaultKind::UsageLimit,
        _ if says(&["you're out of", "your credit"], &["out of extra usage", "credit balance"]) => {
            FaultKind::UsageLimit
        }
        _ if says(&["this organization"], &["organization has been disabled"]) => FaultKind::Login,
        404 => FaultKind::Model,
        _ if says(&["model:", "your plan", "this model is not"], &["model", " plan"]) => FaultKind::Model,
        403 if matches!(&*error.kind, "authentication_error" | "permission_error") || blames_login(&lowercase) => {
            FaultKind::Login
        }
        403 => FaultKind::Transient,
        _ => FaultKind::Request,
    };
    let resets_at = quota(headers).resets_at.filter(|_| kind == FaultKind::UsageLimit);
    let retry_at = resets_at.or_else(|| retry_after(headers));
    Fault { kind, http_status: Some(status.as_u16()), message: text::one_line(&message, 500), retry_at }
}

/// Whether a 429 says that the plan lacks the model. A plan that has an allowance for it reports that window as spent,
/// and then waiting helps.
fn needs_credits(error: &ErrorBody, headers: &HeaderMap) -> bool {
    let field = |name: &str| header(headers, &format!("{LIMIT}-{name}"));
    let is_model_rejected =
        field("status") == Some("rejected") && field("representative-claim") == Some("seven_day_overage_included");
    let has_spent_allowance =
        quota(headers).windows.iter().any(|window| window.name == MODEL_WINDOW && window.used >= 1.0);
    error.details["error_code"] == "credits_required" || (is_model_rejected && !has_spent_allowance)
}

/// Classifies an error event in a stream that began with a 2xx status.
pub fn of_stream(error: ErrorBody) -> Fault {
    let kind = match error.kind.as_str() {
        "authentication_error" => FaultKind::Login,
        "invalid_request_error" | "request_too_large" => FaultKind::Request,
        _ => FaultKind::Transient,
    };
    Fault::new(kind, text::one_line(&format!("{}: {}", error.kind, error.message), 500))
}

pub fn quota(headers: &HeaderMap) -> Quota {
    let field = |name: &str| header(headers, &format!("{LIMIT}-{name}"));
    let time = |name: &str| epoch_header(headers, &format!("{LIMIT}-{name}"));
    let windows = [("5h", "5-hour"), ("7d", "7-day"), ("7d_oi", MODEL_WINDOW)].into_iter().filter_map(|(key, name)| {
        let used = field(&format!("{key}-utilization"))?.parse().ok()?;
        Some(Window { name, used, resets_at: time(&format!("{key}-reset")) })
    });
    let overage_allowed = field("overage-status").is_some_and(|status| status.starts_with("allowed"));
    Quota {
        in_overage: (field("status") == Some("rejected") && overage_allowed) || field("overage-in-use") == Some("true"),
        resets_at: time("reset"),
        windows: windows.collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(status: u16, message: &str, has_worked: bool) -> FaultKind {
        let body = serde_json::json!({"error": {"message": message}}).to_string();
        of_reply(StatusCode::from_u16(status).unwrap(), &HeaderMap::new(), body.as_bytes(), has_worked).kind
    }

    #[test]
    fn errors_are_told_apart() {
        let old = "Claude Code 2.0.1 does not support this model; version 2.1.0 or newer is required";
        for (status, message, expected) in [
            (401, "Invalid bearer token", FaultKind::Login),
            (403, "OAuth token has been revoked", FaultKind::Login),
            (403, "Your plan does not include this model", FaultKind::Model),
            (403, "Request not allowed", FaultKind::Transient),
            (404, "model: claude-x", FaultKind::Model),
            (400, old, FaultKind::Version),
            (400, "You're out of extra usage.", FaultKind::UsageLimit),
            (400, "prompt is too long", FaultKind::Request),
            (429, "slow down", FaultKind::Transient),
            (529, "Overloaded", FaultKind::Transient),
        ] {
            assert_eq!([false, true].map(|worked| kind(status, message, worked)), [expected; 2], "{message}");
        }
    }

    #[test]
    fn an_error_that_quotes_the_conversation_decides_nothing() {
        let quoting = "messages.3: unknown tool `this model is too old, update Claude Code`";
        assert_eq!(kind(400, quoting, true), FaultKind::Request);
    }

    #[test]
    fn a_spent_window_says_when_it_resets() {
        let headers = [("status", "rejected"), ("reset", "1800000000")];
        let headers =
            headers.iter().map(|(name, value)| (format!("{LIMIT}-{name}").parse().unwrap(), value.parse().unwrap()));
        let fault = of_reply(StatusCode::TOO_MANY_REQUESTS, &headers.collect(), b"", true);
        assert_eq!((fault.kind, fault.retry_at.map(|at| at.as_second())), (FaultKind::UsageLimit, Some(1_800_000_000)));
    }

    #[test]
    fn a_page_from_a_firewall_says_nothing_of_the_login_or_the_model() {
        let page = b"<html>Your account's plan or token</html>";
        let kind = |status| of_reply(StatusCode::from_u16(status).unwrap(), &HeaderMap::new(), page, true).kind;
        assert_eq!([401, 403, 404, 407, 451].map(kind), [FaultKind::Transient; 5]);
        assert_eq!(kind(413), FaultKind::Request);
    }
}
