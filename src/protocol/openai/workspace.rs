//! The route of a ChatGPT workspace. Some must be served from one region, or by a server of their own.

use http::{HeaderMap, HeaderValue};
use reqwest::Url;
use serde_json::Value;

use crate::domain::text;
use crate::protocol::{AccountRoute, RouteLookup, header};

const ACCOUNT: &str = "chatgpt-account-id";

pub const LOOKUP: RouteLookup = RouteLookup {
    path: "/backend-api/wham/accounts/check",
    headers: &["authorization", ACCOUNT, "x-openai-fedramp", "originator", "user-agent"],
    read,
};

fn read(headers: &HeaderMap, body: &[u8]) -> Result<AccountRoute, String> {
    let answer: Value = serde_json::from_slice(body).map_err(|_| "the answer about your workspace is not JSON")?;
    let mut accounts = answer["accounts"].as_array().into_iter().flatten();
    let account = accounts.find(|account| account["id"].as_str() == header(headers, ACCOUNT));
    let constraint = |key: &str| account?[key].as_str().filter(|value| !matches!(*value, "" | "NO_CONSTRAINT"));
    let unusable = |value: &str| format!("your workspace has the unusable route `{}`", text::one_line(value, 100));
    let mut route = AccountRoute::default();
    if let Some(origin) = constraint("workspace_backend_origin") {
        let url = Url::parse(origin).ok().filter(|url| url.scheme() == "https").ok_or_else(|| unusable(origin))?;
        route.origin = Some(url.origin().ascii_serialization());
    }
    if let Some(region) = constraint("account_routing_override") {
        let value = HeaderValue::from_str(region).map_err(|_| unusable(region))?;
        route.headers.insert("x-openai-account-routing-override", value);
    }
    Ok(route)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_logins_own_workspace_decides_and_its_server_must_speak_https() {
        let origin = |id: &str, origin: &str| {
            let mut headers = HeaderMap::new();
            headers.insert(ACCOUNT, HeaderValue::from_static("mine"));
            let body = json!({"accounts": [{"id": id, "workspace_backend_origin": origin}]});
            read(&headers, body.to_string().as_bytes()).map(|route| route.origin)
        };
        assert_eq!(origin("mine", "https://a.test/"), Ok(Some("https://a.test".into())));
        assert_eq!([origin("mine", "NO_CONSTRAINT"), origin("other", "https://a.test")], [Ok(None), Ok(None)]);
        assert!(origin("mine", "http://a.test").is_err());
    }
}
