import { X509Certificate } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import type { Credentials } from './credentials.js';
import { tokenCheck } from './token.js';

/** Says why a caller is turned away, or nothing if it may call. `token` is the one in the request's path. */
export type CallerCheck = (request: IncomingMessage, token: string) => string | undefined;

/** Checks the token, and also the bearer token and the client certificate if the credentials name any. */
export function callerCheck({ tokens, bearerTokens, clients }: Credentials): CallerCheck {
  const acceptsToken = tokenCheck(tokens);
  const acceptsBearer = bearerTokens && tokenCheck(bearerTokens);
  const acceptsSocket = clients && socketCheck(clients.names);
  return (request, token) => {
    if (!acceptsToken(token)) return 'wrong token';
    if (acceptsBearer && !acceptsBearer(bearerTokenOf(request))) return 'wrong bearer token';
    if (acceptsSocket && !acceptsSocket(request.socket as TLSSocket)) return 'wrong client certificate';
    return undefined;
  };
}

/** OpenSSL's trust settings for a certificate, in DER: a list that holds only the purpose `clientAuth`. */
const CLIENT_AUTH_TRUST = Buffer.from('300c300a06082b06010505070302', 'hex');

/**
 * Marks each authority of a PEM bundle as trusted for client certificates, so that an intermediate needs no root.
 * Node's servers ignore `allowPartialTrustChain`, which does that for its clients.
 */
export function trustedForClients(bundle: string): string[] {
  return bundle.split(/(?=-----BEGIN CERTIFICATE-----)/).map((pem) => {
    const body = Buffer.concat([new X509Certificate(pem).raw, CLIENT_AUTH_TRUST]).toString('base64');
    const lines = body.match(/.{1,64}/g) ?? [];
    return ['-----BEGIN TRUSTED CERTIFICATE-----', ...lines, '-----END TRUSTED CERTIFICATE-----\n'].join('\n');
  });
}

function bearerTokenOf({ headers }: IncomingMessage): string {
  const [, token = ''] = /^Bearer (.+)$/i.exec(headers.authorization ?? '') ?? [];
  return token;
}

/**
 * Checks a connection's client certificate. The result is kept for the connection, as reading a certificate is slow.
 */
function socketCheck(names: string[]): (socket: TLSSocket) => boolean {
  const results = new WeakMap<TLSSocket, boolean>();
  return (socket) => {
    if (!results.has(socket)) {
      // Demand a name too, since `authorized` is also true for a resumed session that showed no certificate.
      const name: unknown = socket.getPeerCertificate().subject?.CN;
      results.set(socket, socket.authorized && typeof name === 'string' && names.includes(name));
    }
    return results.get(socket)!;
  };
}
