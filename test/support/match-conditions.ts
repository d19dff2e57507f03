/** Match conditions that the API server accepts. */
export const GOOD_CONDITIONS = [
  'request.userInfo.username != "a"',
  '!("system:nodes" in request.userInfo.groups)',
  'request.userInfo.extra.scopes == ["a"]',
  'request.dryRun',
  'has(object.spec.replicas) && object.spec.replicas > 1',
  'request.options.force == true',
  'object.items.all(request, request.kind == 1)',
  'authorizer.group("").resource("pods").check("get").allowed()',
  '!authorizer.requestResource.subresource("status").check("update").allowed()',
  'isSemver(request.name) && !format.dns1123Label().validate(request.name).hasValue()',
  'object.spec.ratio > .5',
];

/** Those that it refuses, each with what usher says. */
export const BAD_CONDITIONS = [
  ['request.userinfo.username != "a"', 'request has no field userinfo; did you mean "userInfo"?'],
  ['request.userInfo.userName != "a"', 'request.userInfo has no field userName; did you mean "username"?'],
  ['["a"].exists(x, has(request.kind.knd))', 'request.kind has no field knd; did you mean "kind"?'],
  ['request.name.first == "a"', 'request.name has no field first; remove it'],
  ['request.kind == "Pod"', 'compares an object with string; give both sides one type'],
  ['request.dryRun != "true"', 'compares bool with string; give both sides one type'],
  ['request.name', 'gives string, but must give bool; compare it with a value'],
  ['object.spec.paused', 'gives dyn, but must give bool; compare it with a value'],
  ['request.name.startswith("a")', 'usher has no function .startswith() that takes 1 argument'],
  ['obj.kind == "a"', 'obj is not defined; use one of: object, oldObject, namespaceObject, request, authorizer'],
  ['authorizer.alowed()', 'usher has no function .alowed() that takes 0 arguments'],
  ['authorizer.group("").check("get").allowed()', 'check cannot be applied to GroupCheck, string'],
  ['authorizer.requestResource.check("get")', 'gives Decision, but must give bool; compare it with a value'],
  ['authorizer.request.check("get").allowed()', 'authorizer has no field request; '],
  ['base64.encode(b"a") == ""', "only Kyverno's ValidatingPolicy and MutatingPolicy have base64.encode()"],
  ['jsonpatch.escapeKey("a") == ""', 'only a mutation has jsonpatch.escapeKey()'],
  ['cel.bind(a, true, a)', 'Kubernetes has no cel.bind(); repeat the value'],
  ['request.name ==', 'syntax error at its end'],
];
