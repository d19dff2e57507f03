// The places where a Pod names an image, for the handlers that judge images.
import { containersOf, kinds, type Match, type Pod } from '../src/sdk.js';

/** The writes that can give a Pod an image. */
export const POD_IMAGE_MATCHES: Match<Pod>[] = [kinds.Pod, { ...kinds.Pod, subresource: 'ephemeralcontainers' }];

export interface ImageUse {
  image: string;
  /** What uses the image, such as `container app` or `volume data`. */
  user: string;
  field: string;
  container?: string;
  /** The part of the Pod that holds the image, and its key there. */
  holder: { image?: string; reference?: string };
  key: 'image' | 'reference';
}

/** The images of a Pod's containers of every sort, and of its image volumes. */
export function imagesOf(pod: Pod | undefined): ImageUse[] {
  const uses: ImageUse[] = containersOf(pod).map(({ container, field }) => ({
    image: container.image ?? '',
    user: `container ${container.name}`,
    field: `${field}.image`,
    container: container.name ?? undefined,
    holder: container,
    key: 'image',
  }));
  pod?.spec?.volumes?.forEach((volume, index) => {
    if (!volume?.image) return;
    uses.push({
      image: volume.image.reference ?? '',
      user: `volume ${volume.name}`,
      field: `spec.volumes[${index}].image.reference`,
      holder: volume.image,
      key: 'reference',
    });
  });
  return uses;
}

export function imagesByUser(pod: Pod | undefined): Map<string, string> {
  return new Map(imagesOf(pod).map(({ user, image }) => [user, image]));
}
