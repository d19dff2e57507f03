const cleanUps = [];

/** Runs when the test file is done, last registered first. */
export const afterFile = (cleanUp) => cleanUps.push(cleanUp);

export async function cleanUpFile() {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
}
