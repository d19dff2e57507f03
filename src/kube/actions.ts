// What a user may want to do, as a SubjectAccessReview describes it.

export interface ResourceAction {
  group: string;
  resource: string;
  subresource?: string;
  namespace?: string;
  name?: string;
  /** As in a query: `spec.nodeName=a`. */
  fieldSelector?: string;
  labelSelector?: string;
}

/** A verb on a resource, or on a path such as `/healthz`. */
export type Action = (ResourceAction | { path: string }) & { verb: string };
